rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a site that is well
    interval: 1m
    input_series:
      - { series: 'up{job="wetread", instance="a"}', values: 1x90 }
      - { series: 'up{job="wetread", instance="b"}', values: 0x90 }
      - { series: 'wetread_problems{kind="studies"}', values: 0x90 }
      - { series: 'wetread_problems{kind="room"}', values: 0x90 }
      - { series: wetread_disk_room_seconds, values: 17280000x90 }
      - { series: 'wetread_problems{kind="refused", subject="pacs"}', values: 1x40 0x50 }
      - { series: 'wetread_findings_assessed_total{model="chest", finding="mass"}', values: 0+9x90 }
      - { series: 'wetread_findings_flagged_total{model="chest", finding="mass"}', values: 0+1x90 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: [] }
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 80m, exp_samples: [] }
  - name: a site where everything is wrong
    interval: 1m
    input_series:
      - { series: 'wetread_problems{kind="no_worker", subject="chest"}', values: 1x2400 }
      - { series: 'wetread_problems{kind="jobs", subject="chest"}', values: 1x2400 }
      - { series: 'wetread_problems{kind="outbox", subject="pacs"}', values: 1x2400 }
      - { series: 'wetread_problems{kind="refused", subject="pacs"}', values: 1x2400 }
      - { series: 'wetread_problems{kind="studies"}', values: 1x2400 }
      - { series: 'wetread_results_total{model="chest", status="failed"}', values: 0+1x2400 }
      - { series: 'wetread_results_total{model="chest", status="declined"}', values: 0+1x2400 }
      - { series: 'wetread_results_total{model="chest", status="done"}', values: 0+2x2400 }
      - { series: 'wetread_audit_records_total{kind="withdrawn"}', values: 0+1x2400 }
      - { series: wetread_disk_free_bytes, values: 2000x2400 }
      - { series: wetread_disk_reserve_bytes, values: 1000x2400 }
      - { series: 'wetread_findings_assessed_total{model="chest", finding="mass"}', values: 0+10x2400 }
      - { series: 'wetread_findings_flagged_total{model="chest", finding="mass"}', values: 0+1x1000 1000+5x1400 }
      - { series: 'wetread_problems{kind="room"}', values: 1x2400 }
      - { series: wetread_disk_room_seconds, values: 820800x2400 }
    alert_rule_test:
      - alertname: WetreadDiskDaysLeft
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "The disk has room for 9.5 days at the present rate." }
    promql_expr_test:
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 39h, exp_samples: [{ value: 12 }] }
