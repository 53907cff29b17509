#!/bin/sh
# Creates Temporal's two databases, or brings them up to date. It reads SQL_HOST, SQL_USER and SQL_PASSWORD.
set -eu
for pair in temporal:temporal temporal_visibility:visibility; do
  sql="temporal-sql-tool --plugin postgres12 --port 5432 --database ${pair%:*}"
  $sql create
  $sql setup-schema --version 0.0
  $sql update-schema --schema-name "postgresql/v12/${pair#*:}"
done
