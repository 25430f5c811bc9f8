# Tollway on PostgreSQL. Set POSTGRES_PASSWORD, and write tollway.toml beside this file.
services:
  tollway:
    build: .
    ports: ["127.0.0.1:8400:8400"]
    environment:
      TOLLWAY_CONFIG: /etc/tollway.toml
      TOLLWAY_DATABASE_URL: postgresql://tollway@database/tollway
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - ./tollway.toml:/etc/tollway.toml:ro
      - data:/data
    depends_on:
      database: { condition: service_healthy }
    stop_grace_period: 40s
    restart: unless-stopped

  database:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: tollway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "tollway"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  database:
