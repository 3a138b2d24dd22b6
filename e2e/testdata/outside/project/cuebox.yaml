profiles:
  e2e:
    runners: [elsewhere]
    provision:
      compose:
        services:
          web: {image: busybox, command: [httpd, -p, "80", -h, /], ports: ["80"]}
      ready: {web: {tcp: "web:80"}}
      steps: {seed: {service: web, run: echo seeded > /page}}
    validate:
      steps:
        service: {service: web, run: cat /page}
        image: {image: busybox, run: echo in an image}
        host: {run: echo on the host}
