global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  # Scrape each node directly, not through a load balancer, because counters are per node.
  - job_name: harrier
    static_configs:
      - targets: [harrier:9090]
