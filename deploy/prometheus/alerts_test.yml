# Run with: promtool test rules alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: HarrierExhaustionRising fires on the counter increase summed across nodes
    interval: 1m
    input_series:
      - series: 'harrier_retries_exhausted_total{job="harrier", instance="a"}'
        values: 0x60 0+0.3x90
      - series: 'harrier_retries_exhausted_total{job="harrier", instance="b"}'
        values: 0x60 0+0.3x90
    promql_expr_test:
      - eval_time: 60m
        expr: &firing count by (alertname, rollout, reason, trigger) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 90m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierExhaustionRising"}', value: 1}
      - eval_time: 140m
        expr: *firing
        exp_samples: []

  - name: HarrierBreakerOpen fires once regardless of the node count
    interval: 1m
    input_series:
      - series: 'harrier_retry_breakers_open{job="harrier", instance="a"}'
        values: 0x10 1x2 0x10 1x20 0x10
      - series: 'harrier_retry_breakers_open{job="harrier", instance="b"}'
        values: 0x10 1x2 0x10 1x20 0x10
    promql_expr_test:
      - eval_time: 13m
        expr: *firing
        exp_samples: []
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierBreakerOpen"}', value: 1}
      - eval_time: 50m
        expr: *firing
        exp_samples: []

  - name: HarrierRetriesHeldTooLong uses the maximum across nodes instead of the sum
    interval: 1m
    input_series:
      - series: 'harrier_retry_longest_hold_seconds{job="harrier", instance="a"}'
        values: 0+60x180
      - series: 'harrier_retry_longest_hold_seconds{job="harrier", instance="b"}'
        values: 0+60x180
    promql_expr_test:
      - eval_time: 110m
        expr: *firing
        exp_samples: []
      - eval_time: 130m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierRetriesHeldTooLong"}', value: 1}

  - name: HarrierRolloutStalled fires only for a rollout with open actions and no progress
    interval: 5m
    input_series:
      - series: 'harrier_rollout_actions{job="harrier", instance="a", rollout="1", state="open"}'
        values: 5x100
      - series: 'harrier_rollout_actions{job="harrier", instance="b", rollout="1", state="open"}'
        values: 5x100
      - series: 'harrier_rollout_actions{job="harrier", instance="a", rollout="1", state="ended"}'
        values: 95x100
      - series: 'harrier_rollout_actions{job="harrier", instance="b", rollout="1", state="ended"}'
        values: 95x100
      - series: 'harrier_rollout_actions{job="harrier", instance="a", rollout="2", state="open"}'
        values: 200-1x100
      - series: 'harrier_rollout_actions{job="harrier", instance="a", rollout="2", state="ended"}'
        values: 0+1x100
      - series: 'harrier_rollout_actions{job="harrier", instance="a", rollout="3", state="open"}'
        values: 0x100
      - series: 'harrier_rollout_actions{job="harrier", instance="a", rollout="3", state="ended"}'
        values: 9x100
    promql_expr_test:
      - eval_time: 5h
        expr: *firing
        exp_samples: []
      - eval_time: 7h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierRolloutStalled", rollout="1"}', value: 1}

  - name: HarrierWebhookFailing fires only after 30 minutes
    interval: 1m
    input_series:
      - series: 'harrier_webhooks_failing{job="harrier", instance="a"}'
        values: 1x60
      - series: 'harrier_webhooks_failing{job="harrier", instance="b"}'
        values: 1x60
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []
      - eval_time: 40m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierWebhookFailing"}', value: 1}

  - name: HarrierServerErrors fires only above a 5% error rate
    interval: 1m
    input_series:
      - series: 'harrier_http_requests_total{job="harrier", instance="a", status="200"}'
        values: 0+100x60
      - series: 'harrier_http_requests_total{job="harrier", instance="b", status="200"}'
        values: 0+100x60
      - series: 'harrier_http_requests_total{job="harrier", instance="a", status="503"}'
        values: 0+1x30 30+20x29
      - series: 'harrier_http_requests_total{job="harrier", instance="b", status="503"}'
        values: 0+1x30 30+20x29
    promql_expr_test:
      - eval_time: 25m
        expr: *firing
        exp_samples: []
      - eval_time: 45m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierServerErrors"}', value: 1}

  - name: HarrierNodeDown does not fire for a short restart
    interval: 1m
    input_series:
      - series: 'up{job="harrier", instance="a"}'
        values: 1x10 0x2 1x10 0x20
    promql_expr_test:
      - eval_time: 13m
        expr: *firing
        exp_samples: []
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierNodeDown"}', value: 1}

  - name: HarrierRolloutPaused fires by reason, and ignores intended pauses
    interval: 1m
    input_series:
      - series: 'harrier_rollouts_paused{job="harrier", instance="a", reason="failureRate"}'
        values: 0x10 1x10 0x20
      - series: 'harrier_rollouts_paused{job="harrier", instance="b", reason="failureRate"}'
        values: 0x10 1x10 0x20
      - series: 'harrier_rollouts_paused{job="harrier", instance="a", reason="silence"}'
        values: 0x10 2x10 0x20
      - series: 'harrier_rollouts_paused{job="harrier", instance="a", reason="operator"}'
        values: 1x40
      - series: 'harrier_rollouts_paused{job="harrier", instance="a", reason="successAction"}'
        values: 1x40
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierRolloutPaused", reason="failureRate"}', value: 1}
          - {labels: '{alertname="HarrierRolloutPaused", reason="silence"}', value: 1}
      - eval_time: 30m
        expr: *firing
        exp_samples: []

  - name: HarrierRollbackStarted fires for 30 minutes after a rollback
    interval: 1m
    input_series:
      - series: 'harrier_rollbacks_total{job="harrier", instance="a", trigger="automatic"}'
        values: 0x10 1x60
      - series: 'harrier_rollbacks_total{job="harrier", instance="a", trigger="manual"}'
        values: 0x70
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierRollbackStarted", trigger="automatic"}', value: 1}
      - eval_time: 50m
        expr: *firing
        exp_samples: []

  - name: HarrierDevicesSilent sums across nodes, and resolves although the devices stay silent
    interval: 1m
    input_series:
      - series: 'harrier_silent_devices_total{job="harrier", instance="a"}'
        values: 0x10 3x60
      - series: 'harrier_silent_devices_total{job="harrier", instance="b"}'
        values: 0x20 3x50
    promql_expr_test:
      - eval_time: 18m
        expr: *firing
        exp_samples: []
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierDevicesSilent"}', value: 1}
      - eval_time: 60m
        expr: *firing
        exp_samples: []

  - name: HarrierDevicesFallingBack fires for 30 minutes after a fallback
    interval: 1m
    input_series:
      - series: 'harrier_fallbacks_total{job="harrier", instance="a"}'
        values: 0x10 1x60
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierDevicesFallingBack"}', value: 1}
      - eval_time: 50m
        expr: *firing
        exp_samples: []

  - name: HarrierRetriesHeldTooLong does not fire until two hours after an outage
    interval: 5m
    input_series:
      - series: 'harrier_retry_longest_hold_seconds{job="harrier", instance="a"}'
        values: 0+300x100
      - series: 'harrier_retry_breakers_open{job="harrier", instance="a"}'
        values: 1x48 0x52
    promql_expr_test:
      - eval_time: 3h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierBreakerOpen"}', value: 1}
      - eval_time: 5h
        expr: *firing
        exp_samples: []
      - eval_time: 7h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierRetriesHeldTooLong"}', value: 1}

  - name: HarrierRolloutStalled does not fire until six hours after a soak
    interval: 5m
    input_series:
      - series: 'harrier_rollout_actions{job="harrier", instance="a", rollout="1", state="open"}'
        values: 5x200
      - series: 'harrier_rollout_actions{job="harrier", instance="a", rollout="1", state="ended"}'
        values: 95x200
      - series: 'harrier_rollout_blocked{job="harrier", instance="a", rollout="1", guard="soak"}'
        values: 1x96 0x104
      - series: 'harrier_rollout_blocked{job="harrier", instance="a", rollout="1", guard="breaker"}'
        values: 0x200
    promql_expr_test:
      - eval_time: 7h
        expr: *firing
        exp_samples: []
      - eval_time: 13h
        expr: *firing
        exp_samples: []
      - eval_time: 15h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="HarrierRolloutStalled", rollout="1"}', value: 1}
