apiVersion: 1

providers:
  - name: harrier
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
