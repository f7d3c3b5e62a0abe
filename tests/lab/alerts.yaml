# For `promtool test rules`.
rule_files: [../../assets/prometheus/alerts.yaml]
tests:
  - name: a fresh, complete check and a forecast raise nothing
    interval: 1m
    input_series:
      - { series: 'quorate_check_timestamp_seconds{context="a"}', values: 0+60x40 }
      - { series: 'quorate_check_complete{context="a"}', values: 1x40 }
      - { series: 'quorate_unchecked{context="a", source="etcd", problem="not-configured"}', values: 1x40 }
      - { series: 'quorate_check_timestamp_seconds{context="a", what_if="upgrade to 1.24"}', values: 0x40 }
      - series: 'quorate_findings_by_code{context="a", severity="critical", role="cause", what_if="upgrade to 1.24"}'
        values: 1x40
    promql_expr_test:
      - { expr: ALERTS, eval_time: 40m, exp_samples: [] }

  - name: a cause pages at once, and its symptoms do not
    interval: 1m
    input_series:
      - { series: 'quorate_findings_by_code{context="a", code="x", severity="critical", role="cause"}', values: 1x20 }
      - { series: 'quorate_findings_by_code{context="a", code="y", severity="critical", role="symptom"}', values: 1x20 }
      - { series: 'quorate_findings_by_code{context="a", code="z", severity="warning", role="cause"}', values: 1x20 }
    alert_rule_test:
      - alertname: QuorateCritical
        eval_time: 0m
        exp_alerts:
          - exp_labels: { context: a, code: x, severity: critical, role: cause }
            exp_annotations:
              summary: "a: x"
              description: "Open the console on this context. `quorate explain x` says what to do."
      - { alertname: QuorateWarning, eval_time: 10m, exp_alerts: [] }
    promql_expr_test:
      - expr: count by (code) (ALERTS{alertname="QuorateWarning", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{code="z"}', value: 1 }]

  - name: what is unread, old or gone never looks fine, and one failed check does not page
    interval: 1m
    input_series:
      - { series: 'quorate_check_timestamp_seconds{context="old"}', values: 0x40 }
      - { series: 'quorate_check_timestamp_seconds{context="gone"}', values: 0+60x10 stale }
      - { series: 'quorate_check_complete{context="unread"}', values: 0x40 }
      - { series: 'quorate_unchecked{context="dead", source="api-server", problem="refused"}', values: 1x40 }
      - { series: 'quorate_unchecked{context="blip", source="api-server", problem="timed-out"}', values: _x35 1x5 }
    promql_expr_test:
      - expr: count by (alertname, context) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="QuorateStale", context="old"}', value: 1 }
          - { labels: '{alertname="QuorateMissing", context="gone"}', value: 1 }
          - { labels: '{alertname="QuorateIncomplete", context="unread"}', value: 1 }
          - { labels: '{alertname="QuorateClusterUnreachable", context="dead"}', value: 1 }

  - name: no metrics at all
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="QuorateMissing"}', value: 1 }]
