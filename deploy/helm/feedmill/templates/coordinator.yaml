{{- $name := include "feedmill.name" . }}
{{- $manifests := .Values.manifests }}
{{- $redis := .Values.redis }}
{{- if gt (len (compact (list $manifests.url $manifests.existingClaim $manifests.storageClass))) 1 }}
{{- fail "give only one of manifests.url, manifests.existingClaim and manifests.storageClass" }}
{{- end }}
{{- if and (not $redis.url) (or $redis.existingSecret $redis.caSecret) }}
{{- fail "redis.existingSecret and redis.caSecret are for an external Redis; give redis.url too" }}
{{- end }}

{{- $env := dict
  "FEEDMILL_STATE" ($manifests.url | default "/var/lib/feedmill")
  "FEEDMILL_REDIS" ($redis.url | default (printf "redis://%s-redis:6379" $name)) }}
{{- $mounts := list (dict "name" "state" "mountPath" "/var/lib/feedmill") }}
{{- $volumes := list (dict "name" "state" "emptyDir" dict) }}
{{- $security := dict }}
{{- if or $manifests.existingClaim $manifests.storageClass }}
{{- $claim := $manifests.existingClaim | default (print $name "-manifests") }}
{{- $volumes = list (dict "name" "state" "persistentVolumeClaim" (dict "claimName" $claim)) }}
{{- $security = dict "fsGroup" 10001 "fsGroupChangePolicy" "OnRootMismatch" }}
{{- end }}
{{- range list
  (list "FEEDMILL_REDIS_PASSWORD_FILE" "redis-password" "password" (ternary (print $name "-redis") $redis.existingSecret (empty $redis.url)))
  (list "FEEDMILL_REDIS_CA" "redis-ca" "ca.crt" $redis.caSecret) }}
{{- $volume := index . 1 }}
{{- $key := index . 2 }}
{{- if last . }}
{{- $_ := set $env (first .) (printf "/etc/%s/%s" $volume $key) }}
{{- $mounts = append $mounts (dict "name" $volume "mountPath" (print "/etc/" $volume) "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" (last .) "items" (list (dict "key" $key "path" $key)))) }}
{{- end }}
{{- end }}
{{- include "feedmill.server" (dict "root" . "role" "coordinator" "port" 7700 "values" .Values.coordinator
  "env" $env "mounts" $mounts "volumes" $volumes "security" $security) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "feedmill.labels" (list . "coordinator") | nindent 4 }}
spec:
  selector:
    {{- include "feedmill.selector" (list . "coordinator") | nindent 4 }}
  ports:
    - {name: grpc, port: 7700, targetPort: grpc, appProtocol: tcp}
{{- with $manifests.storageClass }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "feedmill.metadata" (list $ "manifests") | nindent 2 }}
spec:
  storageClassName: {{ quote . }}
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: {{ quote $manifests.size }}}
{{- end }}
