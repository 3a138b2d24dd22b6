profiles:
  e2e:
    workspace: {exclude: [tmp]}
    env: {GREETING: hello}
    pass_env: [FLAVOUR]
    provision:
      processes: {idle: {run: "echo up; sleep 600"}}
      ready: {idle: {log: up, timeout: 1m}}
      steps: {prepare: {run: [touch, prepared]}}
    validate:
      steps: {test: {run: grep good data.txt, dir: src, retries: 1, timeout: 1m}}
    teardown: {artifacts: [prepared]}
    constraints: {timeout: 5m, command_denylist: [curl]}
