{{- with .Values.autoscaling }}
{{- if .enabled }}
{{- if not $.Values.monitoring.serviceMonitor }}
{{- fail "autoscaling reads the ServiceMonitor's metrics; set monitoring.serviceMonitor=true" }}
{{- end }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}
{{- $job := include "feedmill.job" $ }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "feedmill.metadata" (list $ "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "feedmill.name" $ }}-worker}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  cooldownPeriod: {{ int .scaleDownSeconds }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: {{ int .scaleDownSeconds }}}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ required "autoscaling needs autoscaling.prometheusUrl" .prometheusUrl | quote }}
        # Workers that are lacking, plus those that are busy. Unmet demand alone would remove the workers that met it.
        query: >-
          sum(avg_over_time(feedmill_unmet_demand{job="{{ $job }}"}[1m]))
          + (sum(rate(feedmill_worker_busy_seconds_total{job="{{ $job }}"}[1m])) or vector(0))
        threshold: {{ quote .utilization }}
        # Without the coordinators' metrics, the number of workers stays.
        ignoreNullValues: "false"
        {{- with .authModes }}
        authModes: {{ quote . }}
        {{- end }}
      {{- with .authentication }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}
