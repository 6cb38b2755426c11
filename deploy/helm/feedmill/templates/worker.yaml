{{- $preset := get .Values.presets .Values.worker.preset }}
{{- $values := mergeOverwrite (deepCopy $preset) (deepCopy .Values.worker) }}
{{- $_ := set $values "tolerations" (concat ($preset.tolerations | default list) .Values.worker.tolerations) }}
{{- include "feedmill.server" (dict "root" . "role" "worker" "port" 7701 "values" $values
  "env" (dict "FEEDMILL_REQUIRE_GPU" $preset.requireGpu) "scaled" .Values.autoscaling.enabled) }}
