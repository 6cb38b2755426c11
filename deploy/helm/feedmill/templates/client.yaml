# The variables with which a pod finds the cluster. It also mounts the token and ca.crt at /etc/feedmill.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "feedmill.metadata" (list . "client") | nindent 2 }}
data:
  FEEDMILL_COORDINATOR: {{ include "feedmill.host" . }}:7700
  FEEDMILL_TOKEN_FILE: /etc/feedmill/token
  {{- if .Values.tls.enabled }}
  FEEDMILL_TLS_CA: /etc/feedmill/ca.crt
  FEEDMILL_TLS_NAME: {{ include "feedmill.tlsName" . | quote }}
  {{- else }}
  FEEDMILL_TRUSTED_NETWORK: "true"
  {{- end }}
