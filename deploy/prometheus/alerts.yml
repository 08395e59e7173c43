# Counters are per node, so the rules aggregate them with sum. Gauges are identical on all nodes, so
# the rules aggregate them with max. docs/metrics.md describes the metrics and alerts.
groups:
  - name: harrier
    rules:
      - alert: HarrierRolloutPaused
        expr: |
          max by (job, reason) (
            harrier_rollouts_paused{reason=~"errorThreshold|successThreshold|failureRate|silence"}
          ) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A rollout or auto-assignment paused itself with the reason {{ $labels.reason }}.
          description: The release may be faulty. Follow "Bad release" in docs/runbook.md.

      - alert: HarrierRollbackStarted
        expr: sum by (job, trigger) (increase(harrier_rollbacks_total[30m])) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A rollback with the trigger {{ $labels.trigger }} started in the last 30 minutes.
          description: The field rollbacks of the original rollout lists the rollouts to monitor.

      # Uses the counter, because a device that never returns stays silent permanently.
      - alert: HarrierDevicesSilent
        expr: sum by (job) (increase(harrier_silent_devices_total[30m])) >= 5
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: At least 5 devices went silent during or after an update in the last 30 minutes.
          description: Query actions for verification==silent. The release may not boot.

      - alert: HarrierDevicesFallingBack
        expr: sum by (job) (increase(harrier_fallbacks_total[30m])) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: A device reverted to its previous distribution set in the last 30 minutes.
          description: Query actions for retryCause==fallback. The release may not boot.

      - alert: HarrierExhaustionRising
        expr: |
          sum by (job) (increase(harrier_retries_exhausted_total[30m])) >= 10
          unless
          sum by (job) (increase(harrier_retries_exhausted_total[30m]))
            < 2 * sum by (job) (increase(harrier_retries_exhausted_total[30m] offset 30m))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Actions are exhausting their retries at least twice as often as in the previous 30 minutes.
          description: The console's Failures page groups the failures by cause.

      - alert: HarrierBreakerOpen
        expr: max by (job) (harrier_retry_breakers_open) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A circuit breaker is open and holds the attempts of a rollout, an auto-assignment or a set.
          description: Most attempts fail with network or server errors. Follow "Outage" in docs/runbook.md.

      # A breaker holds retries for a whole outage, which HarrierBreakerOpen already reports.
      - alert: HarrierRetriesHeldTooLong
        expr: |
          max by (job) (harrier_retry_longest_hold_seconds) > 2 * 3600
          unless
          max by (job) (max_over_time(harrier_retry_breakers_open[2h])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A retry has been held for over two hours, although its device is polling.
          description: Query actions for retryState==held. The field retry.heldBy is budget or pause.

      - alert: HarrierRolloutStalled
        expr: |
          max by (job, rollout) (harrier_rollout_actions{state="open"}) > 0
          and
          max by (job, rollout) (harrier_rollout_actions{state="ended"})
            == max by (job, rollout) (harrier_rollout_actions{state="ended"} offset 6h)
          unless
          max by (job, rollout) (max_over_time(harrier_rollout_blocked[6h])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No action of rollout {{ $labels.rollout }} has ended for six hours.
          description: Read its waitingFor. Its devices may be offline, or waiting for a maintenance window or a confirmation.

      - alert: HarrierWebhookFailing
        expr: max by (job) (harrier_webhooks_failing) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Deliveries to a webhook are failing.
          description: The webhook's lastError at /rest/v1/webhooks contains the cause.

      - alert: HarrierServerErrors
        expr: |
          sum by (job) (rate(harrier_http_requests_total{status=~"5.."}[5m]))
            > 0.05 * sum by (job) (rate(harrier_http_requests_total[5m]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Over 5% of HTTP requests get a 5xx response.
          description: The server logs contain the cause, such as a full disk or an unavailable S3 bucket.

      - alert: HarrierNodeDown
        expr: up{job="harrier"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: The node is down, or its database is unavailable.
