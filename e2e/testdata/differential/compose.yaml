# The keys that the corpus's runnable files do not use.
x-idle: &idle {image: busybox, command: sleep infinity}

services:
  process:
    <<: *idle
    entrypoint: [env, "A=b c"]
    env_file: service.env
    environment: {FROM_FILE: overridden, EMPTY: "", NUMBER: 3.10, SOMEVAR: null, ABSENT: null, DOLLAR: "$$HOME", PROJECT: "${COMPOSE_PROJECT_NAME}"}
    user: "12:34"
    group_add: ["56"]
    working_dir: /srv
    tty: true
    stdin_open: true
    init: true
    stop_signal: SIGINT
    restart: unless-stopped
    labels: {team: shop}
    healthcheck: {test: "true", interval: 200ms, timeout: 50s, retries: 9, start_period: 1s}
    hostname: box
    domainname: example.test
    networks: {front: {aliases: [www]}, back: {priority: 5}}
    ports: ["80", "127.0.0.1::53/udp", {target: 443}]
    volumes: [{type: tmpfs, target: /memory, tmpfs: {size: 1m}}]
    expose: [9000-9001]
    extra_hosts: ["db=203.0.113.9", "gateway:host-gateway"]
    dns_search: [example.test]
    dns_opt: ["ndots:2"]
  bounded:
    <<: *idle
    read_only: true
    cap_drop: [ALL]
    cap_add: [CHOWN]
    sysctls: {net.core.somaxconn: 321}
    ulimits: {nproc: 500, nofile: {soft: 100, hard: 200}}
    cpu_shares: 512
    cpuset: "0"
    memswap_limit: 128m
    shm_size: 2m
    oom_score_adj: 500
    ipc: shareable
    deploy:
      restart_policy: {condition: on-failure, max_attempts: 2}
      resources:
        limits: {cpus: "0.5", memory: 64m, pids: 50}
        reservations: {memory: 16m}
    tmpfs: ["/run:size=1m"]
    volumes:
      - ./files:/files:ro
      - data:/data
      - /anonymous
    secrets: [note]
  sharing:
    image: busybox
    command: sh -c 'cat /files/note /greeting; stat -c "%u %g %a" /greeting /run/secrets/token; cat /run/secrets/token'
    network_mode: service:bounded
    pid: service:bounded
    ipc: service:bounded
    volumes_from: [bounded] # Compose drops a :ro here
    cpus: 0.25
    mem_limit: 32m
    pids_limit: 20
    configs: [greeting]
    secrets: [{source: token, uid: "7", gid: "8", mode: 0o440}]

networks:
  front:
  back: {internal: true}
volumes:
  data:
secrets:
  note: {file: files/note}
  token: {environment: SECRET}
configs:
  greeting: {content: "hello $SOMEVAR\n"}
