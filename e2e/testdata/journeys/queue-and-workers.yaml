services:
  queue:
    image: redis:7
    command: redis-server --protected-mode no
    healthcheck: {test: redis-cli ping, interval: 5s, retries: 30}
  app:
    image: redis:7
    command: sh -c 'while redis-cli -h queue blpop jobs 0; do redis-cli -h queue rpush results $$(cat /answer); done'
    volumes: [./answer:/answer:ro]
    deploy: {replicas: 2}
    depends_on: {queue: {condition: service_healthy}}
  tests:
    image: redis:7
    profiles: [test]
    command: sh -c 'redis-cli -h queue rpush jobs ask; got=$$(redis-cli -h queue blpop results 120 | tail -n 1); echo got $$got; test $$got = 42'
    depends_on: [app]
