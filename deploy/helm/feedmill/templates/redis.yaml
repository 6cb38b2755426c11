{{- if not .Values.redis.url }}
{{- $self := list . "redis" }}
{{- $name := print (include "feedmill.name" .) "-redis" }}
{{- $password := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" (randAlphaNum 48 | b64enc) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "feedmill.metadata" $self | nindent 2 }}
data:
  password: {{ quote $password }}
  redis.conf: {{ printf "requirepass %s\n" (b64dec $password) | b64enc | quote }}
---
# It holds only what the coordinators write again, so it has one replica and no disk.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "feedmill.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  # Two at once would split the coordinators.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "feedmill.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "feedmill.selector" $self | nindent 8 }}
    spec:
      {{- include "feedmill.pod" (list . dict) | nindent 6 }}
      nodeSelector: {{ toJson .Values.redis.nodeSelector }}
      tolerations: {{ toJson .Values.redis.tolerations }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command: [redis-server, /etc/redis/redis.conf, --save, ""]
          {{- include "feedmill.container" . | nindent 10 }}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 5
          resources: {{ toJson .Values.redis.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/redis, readOnly: true}
      volumes:
        - {name: config, secret: {secretName: {{ $name }}}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "feedmill.metadata" $self | nindent 2 }}
spec:
  selector:
    {{- include "feedmill.selector" $self | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
