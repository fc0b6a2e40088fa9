# Prometheus alert rules. Scrape each listener as the job "wetread".
# Every listener reports the whole site, so the rules take the maximum and not the sum.
groups:
  - name: wetread
    rules:
      - alert: WetreadDown
        expr: >-
          absent(up{job="wetread"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No listener answers, or none can reach the database."
      # The next six rules use wetread_problems, the list that `wetread status` and /readyz report.
      # wetread decides what counts as a problem, so they have no thresholds to tune.
      - alert: WetreadNoWorker
        expr: >-
          max by (subject) (wetread_problems{kind="no_worker"}) > 0
        for: 5m
        labels: { severity: critical, model: "{{ $labels.subject }}" }
        annotations:
          summary: "{{ $labels.subject }} has no live worker."
      - alert: WetreadBacklog
        expr: >-
          max by (subject) (wetread_problems{kind="jobs"}) > 0
        for: 5m
        labels: { severity: warning, model: "{{ $labels.subject }}" }
        annotations:
          summary: "A {{ $labels.subject }} job has waited too long."
      - alert: WetreadNotDelivering
        expr: >-
          max by (subject) (wetread_problems{kind="outbox"}) > 0
        for: 5m
        labels: { severity: critical, destination: "{{ $labels.subject }}" }
        annotations:
          summary: "A result has waited too long for {{ $labels.subject }}."
      - alert: WetreadRefused
        expr: >-
          max by (subject) (wetread_problems{kind="refused"}) > 0
        for: 1h
        labels: { severity: warning, destination: "{{ $labels.subject }}" }
        annotations:
          summary: "For an hour, objects have been refused or parked for {{ $labels.subject }}."
      - alert: WetreadDiskDaysLeft
        expr: >-
          min(wetread_disk_room_seconds) / 86400 and max(wetread_problems{kind="room"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The disk has room for {{ $value }} days at the present rate."
      - alert: WetreadNeedsAttention
        expr: >-
          max by (kind, subject) (wetread_problems{kind!~"no_worker|jobs|outbox|refused|room"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "wetread status reports a problem: {{ $labels.kind }} {{ $labels.subject }}"
      - alert: WetreadFailures
        expr: >-
          max by (model) (increase(wetread_results_total{status="failed"}[1h])) > 2
        labels: { severity: warning }
        annotations:
          summary: "Several {{ $labels.model }} jobs have failed within an hour."
      - alert: WetreadWithdrawn
        expr: >-
          max(increase(wetread_audit_records_total{kind="withdrawn"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A result was withdrawn. wetread jobs names what to remove from the PACS."
      - alert: WetreadDeclining
        expr: >-
          max by (model) (increase(wetread_results_total{status="declined"}[1d]))
          > 10 + 0.25 * max by (model) (increase(wetread_results_total{status="done"}[1d]))
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} declines over a fifth of its studies."
      - alert: WetreadDiskFilling
        expr: >-
          min(wetread_disk_free_bytes - wetread_disk_reserve_bytes) < 10e9
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "In under 10 GB, objects will be refused."
      - alert: WetreadFlagRateDrift
        expr: >-
          max by (model, finding) (abs(
          increase(wetread_findings_flagged_total[1d]) / (increase(wetread_findings_assessed_total[1d]) >= 100)
          - increase(wetread_findings_flagged_total[14d] offset 1d) / increase(wetread_findings_assessed_total[14d] offset 1d)
          )) > 0.15
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }} flags {{ $labels.finding }} at a rate 15 points from the last two weeks'."
