# Run `make help` for the targets.

MODULE := github.com/stowage-dev/stowage
CHART := deploy/helm/stowage

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE ?= stowage:$(VERSION)
DIST ?= dist
ARCHITECTURES ?= amd64 arm64
LDFLAGS = -s -w -X $(MODULE)/api.Version=$(VERSION)

STOWAGE_CACHE ?= $(HOME)/.cache/stowage
override STOWAGE_CACHE := $(abspath $(STOWAGE_CACHE))
export STOWAGE_CACHE
export PATH := $(STOWAGE_CACHE)/bin:$(PATH):/usr/sbin:/sbin

# The image needs static binaries. Building everything that way lets builds,
# tests and linters share one build cache.
export CGO_ENABLED := 0

# No test may go looking for a cloud's credentials.
export AWS_EC2_METADATA_DISABLED := true

# GNU make before 4.4 looks a plain command up in the PATH it was started with,
# unless the shell is not the default one.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:

# STORAGE=1 adds the ZFS storage host to the lab. GUEST=current makes that Debian 13, in a new lab.
with_storage := $(filter-out 0,$(STORAGE))

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: demo
demo: lab-up ## Start the lab and run an example task, or TASK=file
	@source .lab/env && examples/demo.sh "$(TASK)"

.PHONY: test
test: setup setup-clients setup-browser test-unit build build-lab ## Run the tests that need no virtual machine; FULL=1 adds the Jobs layout and Kueue
	[[ $${FULL:-0} == 0 ]] || scripts/setup.sh kueue
	scripts/e2e.sh

.PHONY: test-storage
test-storage: setup setup-storage build build-lab ## Run the tests that need the ZFS storage host; FULL=1 adds the slowest
	scripts/e2e.sh --storage

.PHONY: test-upgrade
test-upgrade: setup setup-storage build build-lab ## Upgrade the last release to this build, with work under way
	scripts/e2e.sh --upgrade

.PHONY: test-postgres
test-postgres: setup setup-storage setup-clients build build-lab ## Run the end-to-end tests on Temporal with PostgreSQL and mutual TLS, in a new lab
	scripts/setup.sh postgres
	scripts/e2e.sh --postgres

.PHONY: test-full
test-full: export FULL := 1
test-full: test test-storage test-upgrade test-postgres chaos ## Run those four with FULL=1, the whole chaos run, and test-storage on the current guest
	$(MAKE) lab-down test-storage GUEST=current

.PHONY: test-unit
test-unit: setup-programs setup-stores ## Run the tests that need no lab; they need fuse3, and root or user namespaces
	packages=$$(go list ./... | grep -Ev '^$(MODULE)/tests/(chaos|e2e|host|upgrade)(/|$$)') && go test $$packages

SEED ?= $(shell date +%s)
TASKS ?= 1000
OPERATIONS ?= 200
SAMPLE ?= 0

.PHONY: chaos
chaos: setup setup-storage build build-lab ## Inject every fault, then run a storm; see docs/chaos.md for SEED and the sizes
	@scripts/setup.sh kueue
	@bin/lab up --storage
	cd tests/chaos && go test -v -timeout 3h -seed $(SEED) -sample $(SAMPLE) -tasks $(TASKS) -operations $(OPERATIONS) -crash-host -kueue -patience 15m | grep --line-buffered -Ev '^ *(=== |--- PASS)'

# The storage host comes last, since it takes processor time even when idle.
measure := go test -v -run '^$$' -benchtime 1x -timeout 4h ./tests/bench

.PHONY: bench
bench: lab-up setup-storage ## Measure each figure beside its baseline; BENCH_URL=url times another TES server
ifdef BENCH_URL
	$(measure) -bench 'AtATime|AtOnce'
else
	$(measure) -bench . -skip 'Clone|Backup|StandIn|Reads'
	@bin/lab up --storage
	$(measure) -bench 'Clone|Backup'
	scripts/setup.sh postgres kwok
	@bin/lab down && bin/lab up --postgres
	$(measure) -bench 'Reads|StandIn'
endif

.PHONY: fuzz
fuzz: have-go ## Fuzz each parser for 20 s, or FUZZTIME=5m
	git grep -o '^func Fuzz[A-Za-z0-9]*' -- '*_test.go' | while IFS=' :' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(or $(FUZZTIME),20s) -fuzzminimizetime 100x "./$$(dirname "$$file")"; \
	done

.PHONY: record-histories
record-histories: have-go ## Add the running lab's workflow histories to the replay tests
	source .lab/env && go run ./tests/replay/cmd/record tests/replay/testdata $$(git rev-parse --short HEAD)

.PHONY: lint
lint: setup-linters setup-generator ## Check format, style, generated files and workflow determinism
	scripts/generate.sh --check
	golangci-lint run ./...
	go vet -tags livelab ./...
	workflowcheck ./workflows/...

.PHONY: generate
generate: setup-generator ## Write the CRDs and deep-copy methods from api/v1alpha1
	scripts/generate.sh

.PHONY: build
build: have-go ## Build stowage and the programs of task Pods into bin/
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

.PHONY: image
image: build ## Write the container image to dist/stowage-image.tar
	go run ./deploy/image/cmd/image -binaries bin -tag $(IMAGE) -o dist/stowage-image.tar

# -trimpath would compile every dependency a second time, so it is left to
# those who want it: GOFLAGS=-trimpath make dist.
.PHONY: dist
dist: setup-programs ## Build the release binaries, image and chart into dist/, or DIST=folder
	go build -ldflags '$(LDFLAGS)' -o $(DIST)/ ./cmd/...
	for arch in $(ARCHITECTURES); do GOOS=linux GOARCH=$$arch go build -ldflags '$(LDFLAGS)' -o $(DIST)/linux/$$arch/ ./cmd/...; done
	go run ./deploy/image/cmd/image -binaries $(DIST) -tag $(IMAGE) -o $(DIST)/stowage-image.tar -index $(DIST)/stowage-image $(ARCHITECTURES:%=$(DIST)/linux/%)
	helm package $(CHART) --app-version $(VERSION) --destination $(DIST)

.PHONY: lab-up
lab-up: setup build build-lab ## Start the lab, or refresh the Stowage in it; STORAGE=1 adds ZFS
	@bin/lab up $(if $(with_storage),--storage)

.PHONY: lab-down
lab-down: build-lab ## Remove the lab and all that it made
	@bin/lab down

.PHONY: setup
setup: setup-system setup-programs $(if $(with_storage),setup-storage) ## Install what the lab needs

.PHONY: setup-system setup-programs setup-storage setup-linters setup-generator setup-stores setup-clients setup-browser
setup-system setup-programs setup-storage setup-linters setup-generator setup-stores setup-clients setup-browser: setup-%: have-go
	@scripts/setup.sh $*

.PHONY: build-lab
build-lab: have-go
	@go build -ldflags '-s -w' -o bin/ ./tests/lab/cmd/lab ./tests/lab/cmd/lab-guest

.PHONY: have-go
have-go:
	@command -v go >/dev/null || { echo "go is not on the PATH; install the version that go.mod names" >&2; exit 1; }
