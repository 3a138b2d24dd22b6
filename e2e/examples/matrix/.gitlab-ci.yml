# Two jobs share the profiles, on Docker-in-Docker. That needs a privileged runner that shares /certs/client, as GitLab.com's do.
# With the shell executor, or the host's socket in the job, leave out services and variables.
# The project's variable CUEBOX_URL names a release archive for the runner's machine.
e2e:
  parallel: 2
  image: buildpack-deps:bookworm-scm # any with curl, and with what your host steps need
  services:
    - name: docker:28.5.2-dind
      variables:
        HEALTHCHECK_TCP_PORT: "2376"
  variables:
    DOCKER_HOST: tcp://docker:2376
    DOCKER_TLS_CERTDIR: /certs
    DOCKER_TLS_VERIFY: "1"
    DOCKER_CERT_PATH: /certs/client
  before_script:
    - tools=$(mktemp -d)
    - curl -fsSL "$CUEBOX_URL" | tar -xz --strip-components=1 -C "$tools"
    - export PATH="$tools:$PATH"
  script:
    - cuebox run --all --shard "${CI_NODE_INDEX:-1}/${CI_NODE_TOTAL:-1}" --cache-dir .cuebox-cache --report report
  # Seeded data and built images. Add the folder to workspace.exclude and .dockerignore.
  cache:
    key: cuebox-$CI_NODE_INDEX
    paths: [.cuebox-cache]
  artifacts:
    when: always
    paths: [report]
    reports:
      junit: report/junit.xml
