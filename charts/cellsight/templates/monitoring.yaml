{{- if .Values.monitoring.enabled }}
{{- $metadata := include "cellsight.metadata" (list . "monitoring") | fromYaml }}
{{- $_ := merge $metadata.labels .Values.monitoring.labels }}
{{- $own := printf "{namespace=%q}" .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels: {{- include "cellsight.release" . | nindent 6 }}
  endpoints: [{ port: metrics, interval: 15s }]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  groups:
    - name: cellsight
      rules:
        - alert: CellsightLag
          expr: max by (topic) (cellsight_consumer_lag{{ $own }}) > 50
          for: 30m
          labels: { severity: warning }
          annotations: { summary: "Tasks have been piling up in {{`{{ $labels.topic }}`}} for half an hour." }
        - alert: CellsightQueue
          expr: max by (lab) (cellsight_queued_runs{{ $own }}) > 0
          for: 2h
          labels: { severity: warning }
          annotations: { summary: "Runs of {{`{{ $labels.lab }}`}} have been queueing for two hours." }
        - alert: CellsightDeadLetters
          expr: max(cellsight_dead_letters{{ $own }}) - max(min_over_time(cellsight_dead_letters{{ $own }}[1h])) > 0
          labels: { severity: warning }
          annotations: { summary: A task kept failing or a message could not be read in the last hour. }
        - alert: CellsightStalledRuns
          expr: max(cellsight_stalled_runs{{ $own }}) > 0
          for: 15m
          labels: { severity: critical }
          annotations: { summary: Some runs' tasks have had no worker for twenty minutes. }
        - alert: CellsightTaskOverdue
          expr: max by (lane) (cellsight_task_age_seconds{{ $own }} / cellsight_task_deadline_seconds{{ $own }}) > 0.75
          for: 1m
          labels: { severity: warning }
          annotations: { summary: "A task of {{`{{ $labels.lane }}`}} has used three quarters of its time." }
        - alert: CellsightConsumerOutOfGroup
          expr: min by (topic) (cellsight_consumer_in_group{{ $own }}) == 0
          for: 5m
          labels: { severity: critical }
          annotations: { summary: "A consumer of {{`{{ $labels.topic }}`}} can't get back into its group." }
        - alert: CellsightLabsFile
          expr: min(cellsight_labs_file_ok{{ $own }}) == 0
          for: 5m
          labels: { severity: warning }
          annotations: { summary: "The labs file is faulty, so tokens added or revoked since are ignored." }
        - alert: CellsightLabAtLimit
          expr: sum by (lab) (rate(cellsight_refused_calls_total{{ $own }}[5m])) > 0
          for: 30m
          labels: { severity: warning }
          annotations: { summary: "{{`{{ $labels.lab }}`}} has had too many calls open for half an hour." }
        - alert: CellsightDependencyDown
          expr: min by (dependency) (cellsight_dependency_up{{ $own }}) == 0
          for: 5m
          labels: { severity: critical }
          annotations: { summary: "{{`{{ $labels.dependency }}`}} has been unavailable for five minutes." }
        - alert: CellsightGatewayAbsent
          expr: absent(cellsight_active_runs{namespace={{ .Release.Namespace | quote }},container="gateway"})
          for: 5m
          labels: { severity: critical }
          annotations: { summary: "No gateway reports, so the other alerts can't fire." }
---
apiVersion: v1
kind: ConfigMap
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
metadata: {{ toJson $metadata }}
data:
  cellsight.json: {{ .Files.Get "files/dashboard.json" | replace "NAMESPACE" .Release.Namespace | quote }}
{{- end }}
