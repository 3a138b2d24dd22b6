# Two jobs share the profiles. They need a runner with the shell executor, and Podman or Docker.
# The project's variable CUEBOX_URL names a release archive for the runner's machine.
e2e:
  parallel: 2
  before_script:
    - tools=$(mktemp -d)
    - curl -fsSL "$CUEBOX_URL" | tar -xz --strip-components=1 -C "$tools"
    - export PATH="$tools:$PATH"
  script:
    - cuebox run --all --shard "${CI_NODE_INDEX:-1}/${CI_NODE_TOTAL:-1}" --report report
  artifacts:
    when: always
    paths: [report]
    reports:
      junit: report/junit.xml
