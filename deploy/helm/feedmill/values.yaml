# docs/kubernetes.md explains these.

image:
  repository: feedmill
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# What jobs may read. The image's own samples are always among it.
data:
  # Mounted read-only in every server. Each has a mountPath, maybe a subPath, and a claim or any other source:
  #   - {mountPath: /data/imagenet, claim: imagenet}
  #   - {mountPath: /data/photos, source: {nfs: {server: files.example, path: /photos}}}
  volumes: []
  # Such as s3://bucket/datasets.
  urls: []
  # A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID.
  existingSecret: ""

# Where coordinators share manifests; give at most one. Without any, each lists a dataset for itself.
manifests:
  # A bucket, written with the keys of data.existingSecret.
  url: ""
  # A ReadWriteMany claim.
  existingClaim: ""
  # A class from which the chart claims a ReadWriteMany volume.
  storageClass: ""
  size: 10Gi

token:
  # A Secret with the key "token". By default, one is generated.
  existingSecret: ""

tls:
  # Without TLS, the token and the tensors cross the pod network in clear text.
  enabled: true
  # A Secret with ca.crt, tls.crt and tls.key, as cert-manager writes it. By default, one is generated.
  existingSecret: ""
  # The name in that certificate. By default, the Service's: NAME.NAMESPACE.svc.
  serverName: ""

coordinator:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  # More variables, such as FEEDMILL_MAX_RANKS: 8192.
  env: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  maxUnavailable: 1

worker:
  # nvidia, amd or cpu. What is set below is added to the preset, and wins.
  preset: nvidia
  # Not used with autoscaling.
  replicas: 1
  resources: {}
  # More variables, such as FEEDMILL_OUTPUT_MEMORY: 2GiB.
  env: {}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  maxUnavailable: 1

presets:
  nvidia:
    requireGpu: true
    # Set it to "" where NVIDIA's runtime is the nodes' default and has no RuntimeClass.
    runtimeClassName: nvidia
    resources:
      requests: {cpu: 4, memory: 6Gi}
      limits: {nvidia.com/gpu: 1}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  amd:
    requireGpu: true
    # The group that owns /dev/dri/renderD* on the nodes. A worker that lacks it logs its number.
    groups: []
    resources:
      requests: {cpu: 4, memory: 6Gi}
      limits: {amd.com/gpu: 1}
    tolerations:
      - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
  cpu:
    requireGpu: false
    resources:
      requests: {cpu: 2, memory: 6Gi}

redis:
  # An external Redis or Valkey: redis://HOST:PORT/DB or rediss://, without the password. By default, one is bundled.
  url: ""
  # A Secret with the external one's "password".
  existingSecret: ""
  # A Secret with the "ca.crt" that signs the external one's certificate.
  caSecret: ""
  image: valkey/valkey:8-alpine
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []

# How long a server that is being stopped may finish its work.
drainSeconds: 25
# The family of the pods' first address: IPv4 or IPv6.
ipFamily: IPv4
# Groups that may read the volumes.
supplementalGroups: []
serviceAccount:
  # For a cloud's workload identity.
  annotations: {}

networkPolicy:
  enabled: true
  # Who may call coordinators and workers, as NetworkPolicy peers. By default, the pods of this namespace.
  clients:
    - podSelector: {}
  # Who may read metrics. By default, the pods of every namespace.
  scrapers:
    - namespaceSelector: {}

monitoring:
  # The first two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  interval: 15s
  # What your Prometheus selects by, such as release: kube-prometheus-stack.
  labels: {}

# Needs KEDA, and a Prometheus that scrapes the ServiceMonitor.
autoscaling:
  enabled: false
  prometheusUrl: ""
  # The name of a KEDA TriggerAuthentication for it, and its authModes, such as bearer.
  authentication: ""
  authModes: ""
  minReplicas: 1
  maxReplicas: 8
  # The part of the time for which a worker should be busy.
  utilization: 0.8
  # How long demand must stay low before workers go.
  scaleDownSeconds: 300

# A training Job that the cluster feeds.
example:
  enabled: false
  # By default, the image's repository with "-trainer" after it.
  image: ""
  command: [python3, examples/train_numpy.py, /usr/share/feedmill/samples]
  resources:
    requests: {cpu: 500m, memory: 512Mi}
