version: "2"

run:
  timeout: 20m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - godox
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  settings:
    # Imports run one way: cmd -> engine -> spec -> schema, and engine -> runners.
    depguard:
      rules:
        engine:
          files: ["${base-path}/engine/**", "!$test"]
          list-mode: lax
          allow: [github.com/cuebox/cuebox/runners/atomicfile, github.com/cuebox/cuebox/runners/daemon]
          deny:
            - {pkg: github.com/cuebox/cuebox/runners/, desc: the engine knows no concrete runner}
            - {pkg: cuelang.org/go, desc: CUE stops in spec}
        plan:
          files: ["${base-path}/engine/plan/*.go", "!${base-path}/engine/plan/lower*.go", "!$test"]
          deny:
            - {pkg: github.com/compose-spec/compose-go, desc: Compose stops at lowering}
        runners:
          files: ["${base-path}/runners/**", "!$test"]
          deny:
            - {pkg: github.com/cuebox/cuebox/engine, desc: runners know nothing of the engine}
            - {pkg: github.com/cuebox/cuebox/spec, desc: runners know nothing of specs}
        spec:
          files: ["${base-path}/spec/**", "${base-path}/schema/**", "!$test"]
          deny:
            - {pkg: github.com/cuebox/cuebox/engine, desc: a spec is plain values}
            - {pkg: github.com/cuebox/cuebox/runners, desc: a spec is plain values}
    nolintlint:
      require-explanation: true
      require-specific: true
    # No package's variables are assigned to from outside it.
    reassign:
      patterns: [".*"]

  exclusions:
    presets: [std-error-handling, common-false-positives]
    rules:
      # A method that implements an interface is documented there.
      - linters: [revive]
        text: "^exported: exported method"
      # What one of the module's packages exports for another is deprecated only for other programs.
      - linters: [staticcheck]
        text: "^SA1019: .*It (is exported for|serves)"

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
