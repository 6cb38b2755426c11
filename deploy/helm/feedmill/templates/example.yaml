{{- with .Values.example }}
{{- if .enabled }}
{{- $image := .image | default (printf "%s-trainer:%s" $.Values.image.repository (include "feedmill.tag" $)) }}
{{- $pod := include "feedmill.clientPod" (list $ (dict "name" "trainer" "image" $image "command" .command "resources" .resources)) }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so other settings make another one.
  name: {{ include "feedmill.name" $ }}-example-{{ sha256sum $pod | trunc 6 }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "feedmill.labels" (list $ "example") | nindent 4 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "feedmill.selector" (list $ "example") | nindent 8 }}
    spec:
      {{- $pod | nindent 6 }}
{{- end }}
{{- end }}
