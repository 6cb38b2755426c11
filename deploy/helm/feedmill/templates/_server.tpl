{{/*
A server's Deployment and disruption budget. Takes a dict of:
  root, role, port
  values                  the role's values
  env, mounts, volumes    what only this role has
  security                more for the pod's security context
  scaled                  whether an autoscaler owns the number of replicas
*/}}
{{- define "feedmill.server" -}}
{{- $root := .root }}
{{- $all := $root.Values }}
{{- $self := list $root .role }}
{{- $host := ternary "[%s]" "%s" (eq $all.ipFamily "IPv6") }}
{{- $any := printf $host (ternary "::" "0.0.0.0" (eq $all.ipFamily "IPv6")) }}
{{- $roots := concat (list "/usr/share/feedmill/samples") $all.data.urls }}
{{- range $all.data.volumes }}
{{- $roots = append $roots .mountPath }}
{{- end }}
{{- $env := dict
  "FEEDMILL_LISTEN" (print $any ":" .port)
  "FEEDMILL_METRICS_LISTEN" (print $any ":7702")
  "FEEDMILL_DATA_ROOT" (join "," $roots)
  "FEEDMILL_DRAIN_PERIOD" $all.drainSeconds
  "FEEDMILL_LOG_FORMAT" "json" }}
{{- if $all.tls.enabled }}
{{- $env = merge $env (dict "FEEDMILL_TLS_CERT" "/etc/feedmill/tls.crt" "FEEDMILL_TLS_KEY" "/etc/feedmill/tls.key") }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "feedmill.metadata" $self | nindent 2 }}
spec:
  {{- if not .scaled }}
  replicas: {{ .values.replicas }}
  {{- end }}
  strategy:
    # Where every GPU is taken, a new worker starts only after an old one has gone.
    rollingUpdate: {maxSurge: 25%, maxUnavailable: {{ ternary .values.maxUnavailable 0 (eq .role "worker") }}}
  selector:
    matchLabels:
      {{- include "feedmill.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels := include "feedmill.labels" $self | fromYaml }}
        {{- range $name, $value := .values.podLabels }}
        {{- if hasKey $labels $name }}
        {{- fail (printf "%s.podLabels: the chart sets %s itself; use another name" (last $self) $name) }}
        {{- end }}
        {{- $_ := set $labels $name $value }}
        {{- end }}
        {{- toYaml $labels | nindent 8 }}
      annotations:
        {{- $digest := dict "checksum/client" (include (print $root.Template.BasePath "/client.yaml") $root | sha256sum) }}
        {{- merge $digest .values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- $groups := dict "supplementalGroups" (concat $all.supplementalGroups (.values.groups | default list)) }}
      {{- include "feedmill.pod" (list $root (merge $groups (.security | default dict))) | nindent 6 }}
      serviceAccountName: {{ include "feedmill.name" $root }}-server
      terminationGracePeriodSeconds: {{ add $all.drainSeconds 15 }}
      {{- range $key, $value := pick .values "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      # Replicas on one node would share its network card, and fail together.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "feedmill.selector" $self | nindent 14 }}
      containers:
        - name: {{ .role }}
          image: {{ include "feedmill.image" $root | quote }}
          args: [{{ .role }}]
          {{- include "feedmill.container" $root | nindent 10 }}
          envFrom:
            - configMapRef: {name: {{ include "feedmill.name" $root }}-client}
            {{- with $all.data.existingSecret }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          env:
            {{- if and (eq .role "worker") (not (hasKey .values.env "FEEDMILL_ADVERTISE")) }}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: FEEDMILL_ADVERTISE
              value: {{ print (printf $host "$(POD_IP)") ":" .port | quote }}
            {{- end }}
            {{- include "feedmill.env" (mergeOverwrite $env .env .values.env) | trim | nindent 12 }}
          ports:
            - {name: grpc, containerPort: {{ .port }}}
            - {name: metrics, containerPort: 7702}
          {{- if eq .role "coordinator" }}
          # It stops at once, so first every node must have taken it out of the Service.
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}}
          {{- end }}
          # Probes have neither TLS nor a token, so they use the metrics port.
          startupProbe:
            grpc: {port: 7702, service: liveness}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            grpc: {port: 7702, service: readiness}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            grpc: {port: 7702, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{ toJson .values.resources }}
          volumeMounts:
            {{- include "feedmill.mounts" $root | nindent 12 }}
            {{- range $index, $volume := $all.data.volumes }}
            - {{ merge (dict "name" (print "data-" $index) "readOnly" true) (pick $volume "mountPath" "subPath") | toJson }}
            {{- end }}
            {{- range .mounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "feedmill.volumes" (list $root "ca.crt" "tls.crt" "tls.key") | nindent 8 }}
        {{- range $index, $volume := $all.data.volumes }}
        {{- $source := $volume.source | default (dict "persistentVolumeClaim" (dict "claimName" $volume.claim)) | deepCopy }}
        {{- /* Kubernetes gives every file of a source that is not read-only to the pod's fsGroup. */}}
        {{- range values (pick $source "persistentVolumeClaim" "csi" "nfs" "iscsi" "fc") }}
        {{- $_ := set . "readOnly" true }}
        {{- end }}
        - {{ set $source "name" (print "data-" $index) | toJson }}
        {{- end }}
        {{- range .volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "feedmill.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: {{ .values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "feedmill.selector" $self | nindent 6 }}
{{- end }}
