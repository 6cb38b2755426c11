# A local cluster on the CPU. See docs/kubernetes.md.
#   DATA=/path/to/datasets docker compose up
name: feedmill

x-feedmill: &feedmill
  image: ${IMAGE:-feedmill}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp, "/var/cache/feedmill:uid=10001"]
  volumes:
    - {type: bind, source: "${DATA:-./samples}", target: /data, read_only: true, bind: {create_host_path: false}}
    - state:/var/lib/feedmill
    - /var/tmp
  depends_on:
    token: {condition: service_completed_successfully}

x-client-environment: &client-environment
  FEEDMILL_COORDINATOR: coordinator-1:7700,coordinator-2:7700
  FEEDMILL_TOKEN_FILE: /var/lib/feedmill/token
  # The token never leaves this machine's bridge.
  FEEDMILL_TRUSTED_NETWORK: "true"

x-server-environment: &server-environment
  <<: *client-environment
  FEEDMILL_DATA_ROOT: /data
  FEEDMILL_LISTEN: 0.0.0.0:7700
  FEEDMILL_METRICS_LISTEN: 0.0.0.0:7702

x-server: &server
  <<: *feedmill
  restart: unless-stopped
  stop_grace_period: 30s

x-coordinator: &coordinator
  <<: *server
  command: [coordinator]
  environment:
    <<: *server-environment
    FEEDMILL_STATE: /var/lib/feedmill
    FEEDMILL_REDIS: redis://redis:6379
    FEEDMILL_REDIS_PASSWORD_FILE: /var/lib/feedmill/token

services:
  # Every user of this machine can reach a container, so even a local cluster has a token.
  token:
    <<: *feedmill
    build: {context: .., dockerfile: deploy/Dockerfile, args: [BASE_IMAGE, RUST_IMAGE]}
    depends_on: {}
    working_dir: /var/lib/feedmill
    entrypoint: [sh, -c, "test -s token || head -c 30 /dev/urandom | basenc --base16 > token"]

  coordinator-1:
    <<: *coordinator
    ports: ["127.0.0.1:${COORDINATOR_1_PORT:-7700}:7700"]

  coordinator-2:
    <<: *coordinator
    ports: ["127.0.0.1:${COORDINATOR_2_PORT:-7701}:7700"]

  worker:
    <<: *server
    command: [worker]
    environment: *server-environment
    deploy: {replicas: "${WORKERS:-3}"}

  client:
    <<: *feedmill
    profiles: [client]
    environment: *client-environment

  redis:
    <<: *server
    image: ${REDIS_IMAGE:-valkey/valkey:8-alpine}
    pull_policy: missing
    user: 10001:10001
    volumes: ["state:/var/lib/feedmill:ro"]
    entrypoint: [sh, -c, 'exec redis-server --save "" --requirepass "$$(cat /var/lib/feedmill/token)"']

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/feedmill/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro

volumes:
  state:
