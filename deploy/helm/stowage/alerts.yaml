# Stowage's alerts, as a Prometheus rules file. As it stands it watches every
# installation, and tells them apart by their targets' label "namespace".
#
# The chart's PrometheusRule is this file with each namespace=~".*" narrowed to
# the release's namespace, so every selector must have that matcher.
groups:
  - name: stowage
    rules:
      - alert: StowageConfigurationInvalid
        expr: min by (namespace) (stowage_config_valid{namespace=~".*"}) == 0
        labels:
          severity: warning
        annotations:
          summary: A ConfigMap is refused, so no Stowage process can start.
          description: Run "stowage config show" to see the fault.
          runbook: docs/configuration.md#reloading

      - alert: StowageUnsavedOutputsExpiring
        expr: min by (namespace) (stowage_kept_workspace_expiry_timestamp_seconds{namespace=~".*", unsaved="true"}) - time() < 24 * 3600
        labels:
          severity: critical
        annotations:
          summary: A kept workspace with the only copy of a result expires within a day.
          description: Run "stowage task list --kept". Then rerun the task, keep its workspace for longer, or release it.
          runbook: docs/runbook.md#unsaved-outputs

      - alert: StowageCleanupStuck
        expr: sum by (namespace) (increase(stowage_undo_overdue_total{namespace=~".*"}[3h])) > 0
        labels:
          severity: warning
        annotations:
          summary: A release or a deletion of storage has been blocked for over ten minutes.
          description: Run "stowage task get" or "stowage sweep --dry-run" to see the cause.
          runbook: docs/runbook.md#a-stuck-cleanup

      - alert: StowageOrphanNeedsDecision
        expr: sum by (namespace) (increase(stowage_orphans_total{namespace=~".*", outcome="kept"}[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: The sweep found an orphan that it will not release without a person's decision.
          description: Run "stowage sweep --dry-run" to see which, and why.
          runbook: docs/runbook.md#a-stuck-cleanup

      - alert: StowageArchiveFailing
        expr: sum by (namespace) (increase(stowage_archive_failures_total{namespace=~".*"}[15m])) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: Records cannot be archived or expired. One that is not archived is lost with its history.
          description: Run "stowage doctor" or "stowage sweep" to see the cause.
          runbook: docs/runbook.md#an-archive-that-fails

      - alert: StowageBackupOverdue
        expr: max by (namespace) (stowage_volume_backups_overdue{namespace=~".*"}) > 0
        labels:
          severity: warning
        annotations:
          summary: A volume has no good backup from the last two runs of its schedule.
          description: Run "kubectl get volumeschedules,backups.stowage.dev --all-namespaces" to see which, and why.
          runbook: docs/runbook.md#an-overdue-backup
