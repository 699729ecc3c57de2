# Start this with docker/up, which generates the secrets. See docs/deploying.md.
name: catfit

x-catfit: &catfit
  image: catfit:local
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ray: &ray
  <<: *catfit
  shm_size: 512mb # must exceed the 200 MB object store
  secrets: [ray_token]
  environment: &ray-environment
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN_PATH: /run/secrets/ray_token

x-healthcheck-timing: &healthcheck-timing
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 120s

services:
  postgres:
    image: docker.io/library/postgres:15-bookworm
    restart: unless-stopped
    shm_size: 128mb
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    secrets: [postgres_password]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      <<: *healthcheck-timing
      # Use TCP: during initialisation, a temporary server already answers on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow, --dbname=mlflow]

  mlflow:
    <<: *catfit
    restart: unless-stopped
    # A password in --backend-store-uri would be visible in the process list.
    entrypoint:
      - sh
      - -c
      - PGPASSWORD=$$(cat /run/secrets/postgres_password) exec mlflow server "$$@"
      - mlflow
    command:
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --serve-artifacts
      - --artifacts-destination=/work/artifacts
      # An SSH tunnel changes the port in the Host header, so loopback names match on any port.
      # A DNS rebinding request carries another host name, and is still rejected.
      # The entries with * are fnmatch patterns, in which [[] is a literal [.
      - "--allowed-hosts=mlflow:5000,localhost,localhost:*,127.0.0.1,127.0.0.1:*,[::1],[[]::1]:*"
    environment:
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    secrets: [postgres_password]
    volumes: ["artifacts:/work/artifacts"]
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *healthcheck-timing
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.build_opener(r.ProxyHandler({})).open("http://127.0.0.1:5000/health")

  head:
    <<: *ray
    build:
      context: ..
      dockerfile: docker/Dockerfile
    restart: unless-stopped
    entrypoint: [catfit-node, head]
    volumes: ["runs:/work/runs:ro"] # only so that `docker compose cp` finds the runs
    healthcheck: &node-health
      <<: *healthcheck-timing
      test: [CMD, catfit-node, health]

  worker:
    <<: *ray
    restart: unless-stopped
    entrypoint: [catfit-node, worker, "head:6379", "${WORKER_CPUS:-1}"]
    depends_on:
      head: { condition: service_healthy }
    healthcheck: *node-health

  job:
    <<: *ray
    profiles: [job] # started by `run`, not by `up`
    entrypoint: [catfit-node, fit, "head:6379"]
    environment:
      <<: *ray-environment
      MLFLOW_TRACKING_URI: http://mlflow:5000
    volumes: ["runs:/work/runs"]
    stop_grace_period: 30s
    depends_on:
      head: { condition: service_healthy }
      mlflow: { condition: service_healthy }

volumes:
  artifacts:
  database:
  runs:

secrets:
  postgres_password:
    file: secrets/postgres_password
  ray_token:
    file: secrets/ray_token
