{{- $monitoring := .Values.monitoring }}
{{- $job := include "feedmill.job" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "feedmill.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  # A server that is not ready says so in its metrics.
  publishNotReadyAddresses: true
  selector:
    {{- include "feedmill.release" . | nindent 4 }}
  ports:
    - {name: metrics, port: 7702, targetPort: metrics}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "feedmill.metadata" (list . "metrics") | nindent 2 }}
    {{- with $monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "feedmill.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $monitoring.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
        - {action: replace, targetLabel: component, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "feedmill.metadata" (list . "alerts") | nindent 2 }}
    {{- with $monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job="feedmill"` (printf "job=%q" $job) | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "feedmill.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  {{- /* Grafana refuses a second dashboard with the same title or uid. */}}
  {{- $dashboard := .Files.Get "files/dashboard.json" | fromJson }}
  {{- $_ := set $dashboard "uid" (print "feedmill-" (sha256sum $job | trunc 12)) }}
  {{- $_ := set $dashboard "title" (print "Feedmill " $job) }}
  {{- $_ := set (last $dashboard.templating.list) "current" (dict "text" $job "value" $job) }}
  {{ replace "/" "-" $job }}.json: {{ toJson $dashboard | quote }}
{{- end }}
