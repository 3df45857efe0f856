# Two nodes and PostgreSQL. The three secrets come from deploy/.env; docs/deploying.md shows how to make it.
x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    OUTHOOK_DATABASE_URL: postgresql://outhook:${POSTGRES_PASSWORD:?set it in deploy/.env}@postgres/outhook
    OUTHOOK_MASTER_KEY: ${OUTHOOK_MASTER_KEY:?set it in deploy/.env}
    OUTHOOK_API_KEY: admin
    OUTHOOK_API_SECRET: ${OUTHOOK_API_SECRET:?set it in deploy/.env}
    OUTHOOK_LOG_FORMAT: json
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  # Running attempts may take up to 60 s to end.
  stop_grace_period: 90s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  node1:
    <<: *node
    ports: ["127.0.0.1:8470:8470"]

  node2:
    <<: *node
    ports: ["127.0.0.1:8471:8470"]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: outhook
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=outhook]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
