# Sets every key that the planner carries out.
services:
  everything:
    image: example/app
    platform: linux/amd64
    command: [serve]
    entrypoint: []
    environment: {PROJECT: "${COMPOSE_PROJECT_NAME}", UNSET: null}
    working_dir: /srv
    user: "1000:1000"
    group_add: [audio]
    container_name: fixed
    labels: {team: a}
    init: true
    tty: true
    stdin_open: true
    restart: on-failure:3
    stop_signal: SIGINT
    healthcheck: {test: [CMD, ok], interval: 1s, timeout: 2s, retries: 3, start_period: 4s, start_interval: 5s}
    depends_on: {base: {condition: service_completed_successfully}}
    develop:
      watch:
        - {path: src, action: sync+exec, target: /src, include: ["*.go"], ignore: [tmp], initial_sync: true, exec: {command: reload}}
    post_start: [{command: warm, user: root, privileged: true, working_dir: /, environment: [A=1]}]
    pre_stop: [{command: drain}]
    volumes:
      - {type: bind, source: ./src, target: /src, read_only: true, bind: {create_host_path: true, propagation: rslave}}
      - {type: volume, source: data, target: /data, volume: {nocopy: true, subpath: part}}
      - {type: tmpfs, target: /tmp, tmpfs: {size: 1m, mode: 0o1777}}
      - outside:/outside
      - /anonymous
      - /etc/localtime:/etc/localtime:ro
    volumes_from: ["base:ro"]
    tmpfs: ["/run:size=1m,noexec"]
    secrets: [file, {source: variable, target: token, uid: "1", gid: "2", mode: 0o400}]
    configs: [inline]
    networks:
      back: {aliases: [api], ipv4_address: 10.5.0.5, ipv6_address: "fd00::5", mac_address: "02:00:00:00:00:05", use_service_name_alias: false}
      default: {priority: 1}
      outside:
    ports: ["8080:80", "53:53/udp"]
    expose: [9000-9001]
    links: ["replicated:workers"]
    hostname: app
    domainname: example.test
    mac_address: "02:00:00:00:00:06"
    extra_hosts: ["db=10.0.0.9"]
    dns: [10.0.0.53]
    dns_opt: [ndots:1]
    dns_search: [example.test]
    privileged: true
    cap_add: [NET_ADMIN]
    cap_drop: [MKNOD]
    security_opt: ["no-new-privileges:true", "seccomp:seccomp.json"]
    devices: ["/dev/fuse:/dev/other:r"]
    sysctls: {net.core.somaxconn: 1024}
    pid: service:replicated
    ipc: shareable
    uts: host
    userns_mode: host
    cgroup: private
    cgroup_parent: tests
    runtime: crun
    cpus: 0.1
    cpu_shares: 512
    cpuset: "0"
    mem_limit: 64m
    mem_reservation: 32m
    memswap_limit: 128m
    pids_limit: 100
    shm_size: 16m
    oom_score_adj: 500
    ulimits: {nproc: 50, nofile: {soft: 100, hard: 200}}
    build:
      context: app
      dockerfile: ../docker/app.Dockerfile
      args: {VERSION: "1"}
      target: test
      labels: {team: a}
      pull: true
      no_cache: true
      cache_from: [example/cache, "type=local,src=../cache"]
      cache_to: ["type=local,dest=.cache,mode=max"]
      ssh: [default, deploy=keys/deploy]
      additional_contexts: {tools: "docker-image://alpine", shared: ./shared}
      secrets: [file, {source: variable, target: token}]
      extra_hosts: ["mirror=10.0.0.8"]
      network: none
      shm_size: 8m
      ulimits: {nofile: 300}
  base:
    image: example/base
    read_only: true
    network_mode: none
    cpu_quota: 25000
    cpu_period: 50000
    healthcheck: {disable: true}
    build: {dockerfile_inline: FROM scratch, tags: [example/other], platforms: [linux/arm64], no_cache_filter: [last]}
  tagged:
    image: example/other
    scale: 2
    pre_start: [{image: busybox, command: [prepare], per_replica: true}]
  replicated:
    image: example/worker
    pull_policy: always
    deploy:
      replicas: 2
      restart_policy: {condition: on-failure, max_attempts: 2}
      resources:
        limits: {cpus: "0.5", memory: 64m, pids: 10}
        reservations: {memory: 16m}
networks:
  back:
    driver: bridge
    driver_opts: {mtu: "1400"}
    internal: true
    enable_ipv6: true
    labels: {team: a}
    ipam: {config: [{subnet: 10.5.0.0/24, gateway: 10.5.0.1, ip_range: 10.5.0.128/25}]}
  outside: {external: true, name: shared}
volumes:
  data: {driver: local, driver_opts: {type: none, o: bind, device: ./data}, labels: {team: a}}
  outside: {external: true, name: shared}
secrets:
  file: {file: ./secret.txt}
  variable: {environment: TOKEN}
configs:
  inline: {content: "name=${COMPOSE_PROJECT_NAME}"}
