# For compose.yaml. It gives the labels that the chart's ServiceMonitor gives.
global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: feedmill
    dns_sd_configs:
      - {names: [coordinator-1, coordinator-2, worker], type: A, port: 7702, refresh_interval: 5s}
    relabel_configs:
      - {source_labels: [__meta_dns_name], regex: "([a-z]+).*", target_label: component}
