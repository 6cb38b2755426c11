# It has no rights in Kubernetes. Object stores may know it.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "feedmill.metadata" (list . "server") | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
