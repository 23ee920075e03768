# A broker with logins, PostgreSQL, a collector and a demo camera. docs/guides/containers.md has the commands.
name: sightcheck

x-after-setup: &after-setup
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}

services:
  setup:
    build: {context: ., target: setup}
    command: [/setup, --host, "${BROKER_HOST:-broker}", --devices, "${DEVICES:-}"]
    volumes:
      - private-settings:/setup/private
      - broker-settings:/setup/broker
      - database-settings:/setup/database
      - collector-settings:/setup/collector
      - camera-settings:/setup/camera

  broker:
    <<: *after-setup
    image: eclipse-mosquitto:2.0
    user: "10001:10001"
    command: [mosquitto, -c, /etc/mosquitto/sightcheck/sightcheck.conf]
    volumes: ["broker-settings:/etc/mosquitto/sightcheck:ro"]
    ports: ["${BROKER_ADDRESS:-127.0.0.1}:8883:8883"]
    networks:
      default: {aliases: ["${BROKER_HOST:-broker}"]}

  database:
    <<: *after-setup
    image: postgres:17
    environment:
      POSTGRES_USER: sightcheck
      POSTGRES_PASSWORD_FILE: /etc/sightcheck/password
    volumes: ["database-settings:/etc/sightcheck:ro", "database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, sightcheck]
      interval: 5s
      retries: 24

  collector:
    build: .
    restart: unless-stopped
    depends_on:
      database: {condition: service_healthy}
    command: [collect, --config, /etc/sightcheck/collector.toml, --host, 0.0.0.0]
    environment:
      - SIGHTCHECK_NOTIFY
      - SIGHTCHECK_WEBHOOK
      # Or an alert's link would name the container, which no browser can reach.
      - SIGHTCHECK_PUBLIC_URL=${SIGHTCHECK_PUBLIC_URL:-http://127.0.0.1:8000}
    volumes: ["collector-settings:/etc/sightcheck:ro"]
    ports: ["127.0.0.1:8000:8000"]

  camera:
    <<: *after-setup
    build: .
    command: [run, /etc/sightcheck/bundle, /etc/sightcheck/frames, --loop, --config, /etc/sightcheck/device.toml,
              --state, /var/lib/sightcheck, --report-every, "5"]
    volumes: ["camera-settings:/etc/sightcheck:ro", "camera-state:/var/lib/sightcheck"]

volumes:
  private-settings:
  broker-settings:
  database-settings:
  collector-settings:
  camera-settings:
  database:
  camera-state:
