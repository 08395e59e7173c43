# Harrier on PostgreSQL, with Prometheus and Grafana. Set POSTGRES_PASSWORD and HARRIER_ADMIN_PASSWORD,
# for example in .env.
name: harrier

services:
  harrier:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    environment:
      HARRIER_ADMIN_PASSWORD: ${HARRIER_ADMIN_PASSWORD:?choose a password for the user admin}
      HARRIER_DATABASE_URL: postgres://harrier@postgres/harrier
      # Apart from the URL, so that no character in it needs escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      # Not published, so only the other services reach it.
      HARRIER_METRICS_LISTEN: 0.0.0.0:9090
      # Passed on only if it is set.
      HARRIER_PUBLIC_URL:
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - artifacts:/var/lib/harrier
    # As in the systemd unit. The limit on concurrent downloads follows from it.
    ulimits:
      nofile: 131072
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: harrier
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first-time set-up already answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=harrier]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.0
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - metrics:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-${HARRIER_ADMIN_PASSWORD}}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/harrier.json
    volumes:
      - ./deploy/grafana:/etc/grafana/provisioning:ro
      - grafana:/var/lib/grafana
    ports:
      - 127.0.0.1:3000:3000
    restart: unless-stopped

volumes:
  artifacts:
  database:
  grafana:
  metrics:
