version: "2"

run:
  tests: true
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    misspell:
      locale: UK
      mode: restricted
      ignore-rules: [color, center, summarize, authorize, authorization, unauthorized, canceled, catalog]
  exclusions:
    presets:
      - std-error-handling # Close of what was only read, and printing

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
