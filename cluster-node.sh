#!/usr/bin/env bash
# What `ray up` runs on each host: cluster-node.sh install [PACKAGE...] | head | worker HEAD_ADDRESS
# All of it stays in ~/histotune, and none of it needs root.
set -euo pipefail
cd ~/histotune
chmod 700 .

export RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled RAY_ENABLE_UV_RUN_RUNTIME_ENV=0
export MLFLOW_DISABLE_TELEMETRY=true HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1
# On fixed hosts, the default autoscaler starts one worker too few and never restarts one.
export RAY_enable_autoscaler_v2=0
# A dead node is noticed in about 25 s instead of 63.
export RAY_health_check_period_ms=2000 RAY_health_check_timeout_ms=3000 RAY_health_check_failure_threshold=5
# A worker that is off for up to a day still rejoins.
export AUTOSCALER_NODE_START_WAIT_S=86400
# By default Ray wants the same Python on all hosts down to the patch number.
export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
export OMP_WAIT_POLICY=PASSIVE
# `ray up` sets it to 1, which nproc would repeat.
unset OMP_NUM_THREADS

ray() { venv/bin/python -m ray.scripts.scripts "$@"; }

start() {
    ulimit -n "$(ulimit -Hn)" || true
    ray stop --force
    ray start --num-cpus="$(nproc)" --object-store-memory=2000000000 "$@"
}

# The address at which ssh reached this host.
read -r _ _ address _ <<<"${SSH_CONNECTION:?this script is for \`ray up\`}"

case "$1" in
install)
    # Hosts may share a home folder.
    exec 9>.install.lock
    flock 9
    bash source/make-venv.sh venv
    rm -rf source/build
    venv/bin/pip install --quiet --constraint source/requirements.lock ./source "${@:2}"
    ;;
head)
    start --head --port=6379 --node-ip-address="$address" --dashboard-host=127.0.0.1 --disable-usage-stats \
        --autoscaling-config="$HOME/ray_bootstrap_config.yaml"
    ;;
worker)
    start --address="$2:6379" --node-ip-address="$address"
    ;;
esac
