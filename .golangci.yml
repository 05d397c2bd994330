version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [errorlint, misspell, unconvert, copyloopvar, nolintlint]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go$, linters: [staticcheck], text: "ST1001"} # Ginkgo and Gomega are dot-imported
formatters:
  enable: [gofmt]
