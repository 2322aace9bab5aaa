# Prometheus alert rules for a lastdb node. Add this file to `rule_files`, and scrape the node as the job "lastdb".
groups:
  - name: lastdb
    rules:
      - alert: LastdbDown
        expr: up{job="lastdb"} == 0 or lastdb_up == 0
        for: 5m
        annotations:
          summary: The node is not running, so nothing is erased.
      - alert: LastdbSweepStopped
        expr: lastdb_sweep_enabled == 0 or lastdb_sweep_paused == 1 or lastdb_policy_state{state="paused"} == 1
        for: 1h
        annotations:
          summary: The kill switch or a pause has been in force for an hour.
      - alert: LastdbPolicyFailing
        expr: lastdb_policy_state{state=~"failing|stalled"} == 1
        for: 5m
        annotations:
          summary: The policy of {{ $labels.schema }} is {{ $labels.state }}.
      - alert: LastdbRetentionLagging
        expr: lastdb_policy_lag_seconds > 600
        for: 15m
        annotations:
          summary: Rows of {{ $labels.schema }} are overdue. Raise the threshold for a policy with a schedule.
      - alert: LastdbClockJumped
        expr: lastdb_clock_step_seconds != 0
        for: 90m
        annotations:
          summary: The clock jumped, and the node is waiting for `lastdb sweep --accept-clock`.
      - alert: LastdbDiskFull
        expr: lastdb_disk_full == 1
        annotations:
          summary: Writes are refused until there is room.
      - alert: LastdbBackupFailing
        expr: lastdb_backup_failing == 1
        for: 15m
        annotations:
          summary: The scheduled backup keeps failing. `lastdb status` says why.
      - alert: LastdbBackupOverdue
        expr: lastdb_backup_overdue_seconds > 3600
        annotations:
          summary: The scheduled backup is more than an hour late.
      - alert: LastdbBackupOld
        expr: time() - lastdb_last_backup_timestamp_seconds > 2 * 86400 and lastdb_backup_scheduled == 0
        for: 1h
        annotations:
          summary: No backup has been taken for two days, and none is scheduled.
