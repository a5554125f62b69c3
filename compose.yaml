# A server, a worker and PostgreSQL:
#
#   (umask 077; set -C; printf 'POSTGRES_PASSWORD=%s\nSTEELYARD_SECRET_KEY=%s\n' \
#     "$(openssl rand -hex 24)" "$(openssl rand -hex 32)" > .env)
#   docker compose up --detach --wait     # with `--scale worker=4` for more workers
#   docker compose logs server            # has the link that creates the server admin
#
# Keep a copy of .env: a backup's secrets cannot be read without its key. The server and the workers
# get every variable in it, so providers' keys and STEELYARD_PUBLIC_URL belong there too.
name: steelyard

x-steelyard: &steelyard
  build: .
  env_file: .env
  environment:
    STEELYARD_DATABASE_URL: postgresql://steelyard@postgres/steelyard
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put a random password in .env}
    STEELYARD_SECRET_KEY: ${STEELYARD_SECRET_KEY:?Put a random key of 32 characters or more in .env}
  volumes:
    - data:/data
  cap_drop: [ALL]
  # The sandbox does not start under Docker's defaults: see deploy/compose.sandbox.yaml.
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than STEELYARD_GRACE, so that the calls in flight are stored.
  stop_grace_period: 40s

services:
  server:
    <<: *steelyard
    command: [steelyard, serve, --host, 0.0.0.0, --no-worker]
    # Plain HTTP, so only for this machine. deploy/nginx.conf serves the others.
    ports: ["127.0.0.1:8420:8420"]
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *steelyard
    command: [steelyard, worker]
    # A worker has no port. The server reports its heartbeat, at /admin/system and /metrics.
    healthcheck: {disable: true}
    depends_on:
      server: {condition: service_healthy}

  postgres:
    image: postgres:17
    user: postgres
    # A busy worker can hold over 100 connections, which is the default limit for all.
    command: [postgres, -c, max_connections=500]
    environment:
      POSTGRES_USER: steelyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put a random password in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256mb
    healthcheck:
      # Over TCP, which stays closed while a new database is being set up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, steelyard]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  data:
  postgres:
