# A whole configuration for a Prometheus beside a Quorate server, or the parts to copy into yours.
# See docs/monitoring.md.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # QuorateDown looks for this job's name. List every server that runs a projector.
  - job_name: quorate
    static_configs:
      - targets: ["127.0.0.1:8379"]
    # For a server that has a token, as it must on any address but loopback:
    # authorization:
    #   credentials_file: /etc/prometheus/quorate-token

  # etcd's own metrics, for a cluster that was formed with --metrics-port 2381:
  # - job_name: etcd
  #   static_configs:
  #     - targets: ["10.0.0.1:2381", "10.0.0.2:2381", "10.0.0.3:2381"]
  #       labels:
  #         cluster: prod
