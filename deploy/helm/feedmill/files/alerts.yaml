groups:
  - name: feedmill
    rules:
      - alert: FeedmillNoCoordinator
        expr: absent(feedmill_ready{job="feedmill", component="coordinator"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No coordinator is ready, so every job waits.
      - alert: FeedmillNoWorker
        expr: >-
          max by (job, namespace) (feedmill_workers{job="feedmill", state="ready"}) == 0
          and sum by (job, namespace) (feedmill_ranks{job="feedmill"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Jobs are open and no worker is ready. By default they fail after 10 minutes.
      - alert: FeedmillWorkerNotReady
        expr: feedmill_ready{job="feedmill", component="worker"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes no work. Its log says why; often it has found no GPU."
      - alert: FeedmillWorkerNotRegistered
        expr: feedmill_worker_registrations{job="feedmill"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No coordinator accepts {{ $labels.instance }}. Check the token, the certificate and the network."
      - alert: FeedmillServerDown
        expr: up{job="feedmill"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer for its metrics."
      - alert: FeedmillRedisDown
        expr: feedmill_store_up{job="feedmill"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis, so it does not learn of the others' workers."
      - alert: FeedmillTrainersStarve
        expr: >-
          sum by (job, namespace) (rate(feedmill_trainer_wait_seconds_total{job="feedmill"}[5m]))
          / sum by (job, namespace) (rate(feedmill_trainer_seconds_total{job="feedmill"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Trainers wait for data for {{ $value | humanizePercentage }} of their time."
      - alert: FeedmillBatchesRetried
        expr: >-
          sum by (job, namespace) (rate(feedmill_retries_total{job="feedmill"}[5m]))
          / sum by (job, namespace) (rate(feedmill_worker_orders_total{job="feedmill"}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the batches are assigned again."
      - alert: FeedmillRanksRefused
        expr: increase(feedmill_refused_ranks_total{job="feedmill"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at FEEDMILL_MAX_RANKS. Raise it, or add coordinators."
      - alert: FeedmillDeviceLost
        expr: increase(feedmill_worker_device_losses_total{job="feedmill"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The GPU of {{ $labels.instance }} has failed or hung."
      - alert: FeedmillBadSamples
        expr: sum by (job, namespace) (increase(feedmill_worker_bad_samples_total{job="feedmill"}[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: Some files cannot be decoded. `feedmill index --check` lists them.
