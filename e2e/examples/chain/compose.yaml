x-server: &server
  image: busybox
  command: [sh, -c, "hostname > /tmp/index.html && exec httpd -f -p 80 -h /tmp"]
  expose: ["80"]
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1/"]
    interval: 1s

services:
  first:
    <<: *server
    hostname: first

  second:
    <<: *server
    hostname: second
    depends_on:
      first: {condition: service_healthy}

  third:
    <<: *server
    hostname: third
    ports: ["127.0.0.1::80"]
    depends_on:
      second: {condition: service_healthy}
