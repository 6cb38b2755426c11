{{- /* An upgrade looks up what the install generated, and keeps it. */}}
{{- if not .Values.token.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "feedmill.tokenSecret" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "feedmill.metadata" (list . "token") | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 48 | b64enc) $kept | quote }}
{{- end }}

{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- if .Values.tls.serverName }}
{{- fail "tls.serverName is the name in your own certificate; give tls.existingSecret too" }}
{{- end }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "feedmill.tlsSecret" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "feedmill.metadata" (list . "tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- if $kept }}
  {{- toYaml $kept.data | nindent 2 }}
  {{- else }}
  {{- $authority := genCA "Feedmill authority" 3650 }}
  {{- $server := genSignedCert "Feedmill" nil (list (include "feedmill.host" .)) 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
  {{- end }}
{{- end }}
