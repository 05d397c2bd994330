# Runs the resilience tests on every pull request. Copy this file to .github/workflows and set PACKAGES.
name: resilience

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: resilience-${{ github.ref }}
  cancel-in-progress: true

env:
  PACKAGES: ./test/resilience/...
  # Absolute, because go test runs each package in its own directory.
  TREACLE_OUT: ${{ github.workspace }}/artifacts
  TREACLE_RUN: ${{ github.run_id }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod

      # One package at a time, since each starts a cluster.
      - name: Test
        run: |
          read -ra packages <<<"$PACKAGES"
          go test -p 1 -count 1 -timeout 45m "${packages[@]}"

      # Merging again picks up the tests that finished before a timeout or a crash.
      - name: Report
        if: ${{ !cancelled() }}
        run: go run github.com/treacle-test/treacle/cmd/treacle report "$TREACLE_OUT" --out "$TREACLE_OUT"
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('artifacts/summary.md') != '' }}
        run: cat artifacts/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: resilience-report
          path: artifacts
          overwrite: true
