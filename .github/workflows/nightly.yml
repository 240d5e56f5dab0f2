name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: "Seed. Default: today's date, as YYYYMMDD."
      time:
        description: "Fuzzing time for each shard, up to 5h."
        default: 2h

permissions:
  contents: read

concurrency:
  group: nightly

defaults:
  run:
    shell: bash

jobs:
  # Shards divide one sequence of cases, so all must have the same seed, even one that starts after midnight.
  seed:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    outputs:
      seed: ${{ steps.choose.outputs.seed }}
    steps:
      - id: choose
        env:
          SEED: ${{ inputs.seed }}
        run: echo "seed=${SEED:-$(date -u +%Y%m%d)}" >> "$GITHUB_OUTPUT"

  fuzz:
    needs: seed
    runs-on: ubuntu-latest
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        frameworks: [pinned, newest]
        shard: [1/4, 2/4, 3/4, 4/4]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # pip would take torch's CUDA build, several gigabytes that these runners cannot use.
      - name: Install the ${{ matrix.frameworks }} frameworks
        env:
          PINS: ${{ matrix.frameworks == 'pinned' && 'constraints.txt' || '' }}
        run: |
          pip install uv
          uv pip install --system --no-cache --torch-backend cpu ${PINS:+--constraint "$PINS"} ".[all,optional]"
          graphrift routes
      # Findings fail the report job, once for all shards. Only a failure of graphrift's own fails this one.
      - name: Fuzz
        env:
          SEED: ${{ needs.seed.outputs.seed }}
          TIME: ${{ inputs.time || '2h' }}
          SHARD: ${{ matrix.shard }}
        run: graphrift fuzz --seed "$SEED" --time "$TIME" --shard "$SHARD" --out reports/shard --exit-zero
      - name: Look for known findings that are fixed
        if: >-
          !cancelled() && matrix.frameworks == 'newest' && startsWith(matrix.shard, '1/')
          && hashFiles('suites/known/*/finding.json') != ''
        run: graphrift replay suites/known --out reports/shard --exit-zero
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: shard-${{ strategy.job-index }}-${{ matrix.frameworks }}
          path: reports/shard
          retention-days: 7

  report:
    needs: [seed, fuzz]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install graphrift alone
        run: pip install --constraint constraints.txt .
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: reports/shards
      - name: Merge the shards, and fail on new findings
        run: graphrift report reports/shards/* --out reports/nightly
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: report-${{ needs.seed.outputs.seed }}
          path: reports/nightly
