#!/usr/bin/env bash
# The nightly workflow on one machine, where one shard has every core. Arguments go to `graphrift fuzz`.
set -euo pipefail
seed=$(date -u +%Y%m%d)
out=reports/${TOX_ENV_NAME:-nightly}-$seed

status=0
if compgen -G 'suites/known/*/finding.json' > /dev/null; then
    graphrift replay suites/known --out "$out" --exit-zero || status=$?
fi
graphrift fuzz --seed "$seed" --time 2h --out "$out" "$@"
exit "$status"
