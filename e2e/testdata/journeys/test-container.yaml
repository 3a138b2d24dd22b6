x-web: &web
  image: busybox
  command: httpd -f -h /
  healthcheck: {test: wget -qO- http://127.0.0.1/etc/hostname, interval: 5s, retries: 30}

services:
  app: {<<: *web, volumes: [./answer:/answer:ro]}
  peer: *web
  tests:
    image: busybox
    command: sh -ec 'wget -qO- http://peer/etc/hostname; got=$$(wget -qO- http://app/answer); echo got $$got; test $$got = 42'
    depends_on: {app: {condition: service_healthy}, peer: {condition: service_healthy}}
