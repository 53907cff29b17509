version: "2"

run:
  timeout: 15m
  allow-serial-runners: true
  build-tags: [livelab]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - godox
    - intrange
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - revive
    - sloglint
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 25
    misspell:
      ignore-rules: [exportfs]
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      # Whether a failed check should end the test is the author's call.
      disable: [require-error]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Its successor panics on a workflow that has no search attributes.
      - linters: [staticcheck]
        text: DescribeWorkflowExecution is deprecated
      # A test's own subprocesses and requests end with the test.
      - path: _test\.go
        linters: [noctx, unparam]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/stowage-dev/stowage]
