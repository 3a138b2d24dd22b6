services:
  db:
    image: postgres:16
    environment: {POSTGRES_HOST_AUTH_METHOD: trust}
    healthcheck: {test: pg_isready -U postgres, interval: 5s, retries: 30}
  app:
    image: python:3.11-slim
    command: sh -c 'python -c "import socket; socket.create_connection((\"db\", 5432))" && exec python -m http.server -d / 80'
    volumes: [./answer:/answer:ro]
    ports: ["8080:80"]
    depends_on: {db: {condition: service_healthy}}
  tests:
    image: debian:bookworm-slim
    command: sh -c 'got=$$(curl -fsS http://app/answer); echo got $$got; test $$got = 42'
    depends_on: [app]
