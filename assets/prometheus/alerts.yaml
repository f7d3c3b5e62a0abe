# Alerts on the metrics of `quorate check -o prometheus`. They assume that it runs every 5 minutes or more often.
# A `for` of 6 minutes means that two checks in a row agree.
groups:
  - name: quorate
    rules:
      - alert: QuorateCritical
        expr: quorate_findings_by_code{severity="critical", role="cause", what_if=""} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.context }}: {{ $labels.code }}"
          description: "Open the console on this context. `quorate explain {{ $labels.code }}` says what to do."

      - alert: QuorateWarning
        expr: quorate_findings_by_code{severity="warning", role="cause", what_if=""} > 0
        for: 16m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.context }}: {{ $labels.code }}"
          description: "Run `quorate check` on this context. `quorate explain {{ $labels.code }}` says what to do."

      # A dead API server can look like this and nothing else.
      - alert: QuorateClusterUnreachable
        expr: quorate_unchecked{source="api-server", problem=~"refused|unreachable|timed-out", what_if=""} > 0
        for: 6m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.context }}: the API server does not answer"
          description: "It is down, or the way to it is. Run `quorate check --ssh HOST` with a control-plane node."

      - alert: QuorateIncomplete
        expr: quorate_check_complete{what_if=""} == 0
        for: 16m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.context }}: not everything can be read"
          description: "The cluster is not known to be fine. Run `quorate doctor` on this context."

      - alert: QuorateStale
        expr: time() - quorate_check_timestamp_seconds{what_if=""} > 15 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.context }}: the last check is more than 15 minutes old"
          description: "Its other metrics are that old too. Check the timer that runs `quorate check`."

      # The second part is for one context or host among several. It ends an hour after the last metric.
      - alert: QuorateMissing
        expr: |
          absent(quorate_check_timestamp_seconds{what_if=""})
          or (
            max by (instance, context) (max_over_time(quorate_check_timestamp_seconds{context!="", what_if=""}[1h]))
            unless on (instance, context) quorate_check_timestamp_seconds{what_if=""}
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.context "quorate" }}: there are no metrics of a check'
          description: "Check the node exporter, its textfile folder and the kubeconfig."
