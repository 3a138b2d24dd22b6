x-database: &database
  PGHOST: db
  PGUSER: shop
  PGPASSWORD: example
  PGDATABASE: shop

services:
  db:
    image: postgres:16
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: example
      POSTGRES_HOST_AUTH_METHOD: password # the only kind that app/postgres.py speaks
    volumes:
      - ./db/init.sql:/docker-entrypoint-initdb.d/init.sql:ro
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD-SHELL, pg_isready -U shop]
      interval: 5s
      timeout: 5s
      retries: 10

  cache:
    image: redis:7
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  migrate:
    image: postgres:16
    command: [psql, --set, ON_ERROR_STOP=1, --file, /migrate.sql]
    environment: *database
    volumes:
      - ./db/migrate.sql:/migrate.sql:ro
    depends_on:
      db: {condition: service_healthy}

  app:
    build: app
    environment:
      <<: *database
      REDIS_HOST: cache
    depends_on:
      cache: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}

  proxy:
    image: nginx:1.27
    ports: ["8080:80"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on: [app]

volumes:
  data:
