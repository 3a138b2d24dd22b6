services:
  web:
    image: busybox
    command: sh -c 'echo "$$GREETING" > /tmp/index.html && exec httpd -f -p 80 -h /tmp'
    environment:
      GREETING: ${GREETING}
    ports:
      - "8080:80"
