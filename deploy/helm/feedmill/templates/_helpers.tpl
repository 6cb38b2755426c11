{{/* Short enough for the longest suffix. */}}
{{- define "feedmill.name" -}}
{{- ternary .Release.Name (print .Release.Name "-feedmill") (contains "feedmill" .Release.Name) | trunc 45 | trimSuffix "-" }}
{{- end }}

{{- define "feedmill.release" -}}
app.kubernetes.io/name: feedmill
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* This and the next two take (list $ COMPONENT). */}}
{{- define "feedmill.selector" -}}
{{ include "feedmill.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "feedmill.labels" -}}
{{ include "feedmill.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* It ends with the labels, so that more can follow. */}}
{{- define "feedmill.metadata" -}}
name: {{ include "feedmill.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "feedmill.labels" . | nindent 2 }}
{{- end }}

{{- define "feedmill.tag" -}}
{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "feedmill.image" -}}
{{ .Values.image.repository }}:{{ include "feedmill.tag" . }}
{{- end }}

{{- define "feedmill.host" -}}
{{ include "feedmill.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "feedmill.tlsName" -}}
{{ .Values.tls.serverName | default (include "feedmill.host" .) }}
{{- end }}

{{- define "feedmill.tokenSecret" -}}
{{ .Values.token.existingSecret | default (print (include "feedmill.name" .) "-token") }}
{{- end }}

{{- define "feedmill.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (print (include "feedmill.name" .) "-tls") }}
{{- end }}

{{/* The "job" label of this release's metrics. */}}
{{- define "feedmill.job" -}}
{{ .Release.Namespace }}/{{ include "feedmill.name" . }}
{{- end }}

{{/* Takes a map. Numbers in values are floats, which only JSON prints in full. */}}
{{- define "feedmill.env" -}}
{{- range $name, $value := . }}
- name: {{ $name | quote }}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
