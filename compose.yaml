# Two graph API instances on one Postgres, one Redis and one Ollama. See docs/deploy.md.
name: memorist

x-memorist: &memorist
  build: .
  environment:
    MEMORIST_DATABASE_URL: postgresql://memorist:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}@postgres/memorist
    MEMORIST_REDIS_URL: redis://redis:6379/0
    OLLAMA_HOST: ollama:11434
    # Named, so that every instance uses the same ones.
    MEMORIST_MODEL: ${MEMORIST_MODEL:-qwen3.5:4b}
    MEMORIST_EMBED_MODEL: ${MEMORIST_EMBED_MODEL:-qwen3-embedding:0.6b}
    MEMORIST_TIMEZONE: ${MEMORIST_TIMEZONE:-UTC}
  # The instances share config.toml, which holds the key of forgotten messages' fingerprints.
  volumes: ["home:/home/memorist/.local/share/memorist"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
    ollama: {condition: service_started}
  # On SIGTERM an instance waits 5 s for requests, then Aegra waits up to 30 s for runs.
  stop_grace_period: 45s
  restart: unless-stopped

services:
  api:
    <<: *memorist
    ports: ["127.0.0.1:8000:8000"]

  api-2:
    <<: *memorist
    ports: ["127.0.0.1:8001:8000"]

  postgres:
    image: pgvector/pgvector:pg18
    environment:
      POSTGRES_USER: memorist
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, memorist]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql"]
    restart: unless-stopped

  redis:
    image: redis:8
    # It holds streamed replies, which must not reach a disk that forgetting can't.
    command: [redis-server, --save, "", --appendonly, "no"]
    restart: unless-stopped

  ollama:
    image: ollama/ollama
    volumes: ["ollama:/root/.ollama"]
    restart: unless-stopped

volumes:
  home:
  postgres:
  ollama:
