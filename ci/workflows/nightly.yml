# Runs scenarios every night in shards, and compares the night with those before it.
# Copy this file to .github/workflows and set SCENARIOS and EXPLORE.
name: nightly resilience

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# One at a time, or two runs would each save a history without the other.
concurrency: nightly-resilience

env:
  SCENARIOS: builtin:all # or your own, such as test/scenarios/*.yaml
  EXPLORE: builtin:etcd-linearizable # a scenario whose workload gets random disturbances
  TREACLE_RUN: ${{ github.run_id }} # the same in each attempt, so that shards which are not run again still belong

jobs:
  shard:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go install github.com/treacle-test/treacle/cmd/treacle

      - name: Run
        timeout-minutes: 105 # less than the job's, so that what finished is still uploaded
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: |
          # shellcheck disable=SC2086 # a list of patterns
          treacle run $SCENARIOS --shard "$SHARD" --out artifacts
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: artifacts
          overwrite: true
          retention-days: 7

  explore:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go install github.com/treacle-test/treacle/cmd/treacle

      - name: Explore
        timeout-minutes: 45
        run: treacle explore "$EXPLORE" --for 5m --out artifacts
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: shard-exploration
          path: artifacts
          overwrite: true
          retention-days: 7

  report:
    needs: [shard, explore]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go install github.com/treacle-test/treacle/cmd/treacle
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
      - uses: actions/cache/restore@v5
        with:
          path: history
          key: treacle-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: treacle-history-

      - name: Compare with earlier nights
        run: |
          if [[ ! -d shards ]]; then
            echo "No shard left a report: see their logs." >&2
            exit 1
          fi
          shopt -s nullglob
          # When a night is run again, the history holds its first attempt, and perhaps later nights.
          earlier=()
          for night in history/*; do
            if ((${night#history/} < TREACLE_RUN)); then earlier+=("$night"); fi
          done
          treacle report "${earlier[@]}" shards --out morning --fail-on-regression

      - name: Show the summary, and keep a year of history
        id: keep
        if: ${{ !cancelled() && hashFiles('morning/report.json') != '' }}
        run: |
          cat morning/summary.md >>"$GITHUB_STEP_SUMMARY"
          install -D -m 644 morning/report.json "history/$TREACLE_RUN/report.json"
          printf '%s\n' history/* | sort -V | head -n -365 | xargs -r rm -r
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && steps.keep.outcome == 'success' }}
        with:
          path: history
          key: treacle-history-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() && steps.keep.outcome == 'success' }}
        with:
          name: nightly-report
          path: morning
          overwrite: true
