# Example alert rules for Prometheus. List this file under `rule_files`.
groups:
  - name: logitd
    rules:
      - alert: LogitdInputDrifted
        expr: max by (model, version, traffic, input) (logitd_input_drifted) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.input }} of {{ $labels.model }} is unlike its training data"
          description: "See GET /models/{{ $labels.model }}/versions/{{ $labels.version }}/drift."

      - alert: LogitdModelDegraded
        expr: max by (model, version) (logitd_degraded) == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.model }} does worse on real outcomes than it did in training"
          description: "See GET /models/{{ $labels.model }}/performance."

      - alert: LogitdOutcomesStale
        expr: max by (model) (logitd_outcomes_stale) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Outcomes of {{ $labels.model }} have stopped coming, so nothing checks it"
          description: "See GET /models/{{ $labels.model }}/performance, and whatever posts them."

      - alert: LogitdRecordsLost
        expr: max by (model) (delta(logitd_records_lost[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Predictions of {{ $labels.model }} were not recorded, or were damaged"
          description: "The state directory may be full, read-only or damaged. See the log."

      - alert: LogitdServerErrors
        expr: >
          sum by (job) (rate(logitd_requests_total{status=~"5.."}[5m]))
          > 0.01 * sum by (job) (rate(logitd_requests_total[5m]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Over 1% of requests fail with a server error"
          description: "The server's log has the cause."
