{{/* What every pod has. Takes (list $ MORE), where MORE is added to the security context. */}}
{{- define "feedmill.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
  {{- range $key, $value := last . }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
{{- end }}

{{- define "feedmill.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "feedmill.mounts" -}}
- {name: credentials, mountPath: /etc/feedmill, readOnly: true}
- {name: scratch, mountPath: /tmp, subPath: tmp}
- {name: scratch, mountPath: /var/tmp, subPath: tmp}
- {name: scratch, mountPath: /var/cache/feedmill, subPath: cache}
{{- end }}

{{/* Takes (list $ FILE...): the files of the TLS Secret that the pod gets. */}}
{{- define "feedmill.volumes" -}}
{{- $root := first . -}}
- {name: scratch, emptyDir: {}}
- name: credentials
  projected:
    sources:
      - secret:
          name: {{ include "feedmill.tokenSecret" $root | quote }}
          items: [{key: token, path: token}]
      {{- if $root.Values.tls.enabled }}
      - secret:
          name: {{ include "feedmill.tlsSecret" $root | quote }}
          items:
            {{- range rest . }}
            - {key: {{ . }}, path: {{ . }}}
            {{- end }}
      {{- end }}
{{- end }}

{{/* A pod that uses the cluster. Takes (list $ CONTAINER). */}}
{{- define "feedmill.clientPod" -}}
{{- $root := first . -}}
{{ include "feedmill.pod" (list $root dict) }}
restartPolicy: Never
containers:
  - {{- toYaml (last .) | nindent 4 }}
    {{- include "feedmill.container" $root | nindent 4 }}
    envFrom:
      - configMapRef: {name: {{ include "feedmill.name" $root }}-client}
    volumeMounts:
      {{- include "feedmill.mounts" $root | nindent 6 }}
volumes:
  {{- include "feedmill.volumes" (list $root "ca.crt") | nindent 2 }}
{{- end }}
