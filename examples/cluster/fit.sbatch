#!/bin/bash
# Run `catfit fit` on Ray over a Slurm allocation, and resume it when the job is requeued.
#
#   sbatch --nodes=4 --cpus-per-task=32 fit.sbatch [STUDY.toml] [OPTION OF FIT]...
#
# `catfit` must be on PATH, at a location that every node can read.
#
#SBATCH --job-name=catfit
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail

if ! catfit_path=$(command -v catfit); then
    echo "catfit is not on PATH; activate its environment, or add ~/.local/bin, before sbatch" >&2
    exit 2
fi
# Use the `ray` of catfit's environment: pipx and `uv tool` link only `catfit` into PATH.
PATH=$(dirname "$(readlink -f "$catfit_path")"):$PATH
export RAY_AUTH_MODE=token RAY_worker_niceness=0 OPENBLAS_NUM_THREADS=1
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=none RAY_ENABLE_UV_RUN_RUNTIME_ENV=0
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0 # the default delays exit by 30 s after SIGTERM
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
# TMPDIR may exceed the length limit of Ray's Unix socket paths.
RAY_TMPDIR=$(mktemp -d /tmp/catfit.XXXXXX)
export RAY_AUTH_TOKEN RAY_TMPDIR

# Run one Ray node until SIGTERM. Ports are ephemeral, because other jobs may share the host.
run_ray_node() {
    local ray_pid
    ray start --block --disable-usage-stats --num-gpus=0 \
        --object-store-memory=200000000 --min-worker-port=0 --max-worker-port=0 \
        --dashboard-agent-listen-port=0 "$@" >/dev/null &
    ray_pid=$!
    trap 'kill "$ray_pid" 2>/dev/null || true' TERM
    while kill -0 "$ray_pid" 2>/dev/null; do wait "$ray_pid" || true; done
}

# Usage: run_ray_head IP_ADDRESS, in a subshell, since it changes HOME.
# Ray's head sends requests to cloud metadata endpoints unless ~/ray_bootstrap_config.yaml exists,
# so it gets a private HOME. It has no CPUs, so no user code runs with that HOME.
run_ray_head() {
    export PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local} # the prefix of `pip install --user`
    export HOME=$RAY_TMPDIR/home
    mkdir "$HOME"
    echo '{}' >"$HOME/ray_bootstrap_config.yaml"
    run_ray_node --head --node-ip-address="$1" --port=0 --num-cpus=0 --include-dashboard=false
}

# Usage: run_ray_worker HEAD_ADDRESS HEAD_NODE_NAME
run_ray_worker() {
    mkdir -m 700 "$RAY_TMPDIR" 2>/dev/null || [[ -O $RAY_TMPDIR ]] || return
    echo "$SLURMD_NODENAME joins with $SLURM_CPUS_ON_NODE CPUs" >&2
    run_ray_node --address="$1" --num-cpus="$SLURM_CPUS_ON_NODE"
    [[ $SLURMD_NODENAME == "$2" ]] || rm -rf "$RAY_TMPDIR"
}

# Stop processes by PID, because `ray stop` would also kill other jobs' Ray. The driver stops
# first, so that it can save its results.
driver_pid='' srun_pid='' head_pid='' should_requeue=''
clean_up_job() {
    trap '' TERM USR1
    if [[ $driver_pid ]] && kill "$driver_pid" 2>/dev/null; then wait "$driver_pid" || true; fi
    # Signal the job step: on SIGTERM, srun sends SIGKILL to its tasks, which leaves RAY_TMPDIR.
    if [[ $srun_pid ]]; then
        for step_id in $(squeue --noheader --steps --jobs="$SLURM_JOB_ID" --format='%i %j' |
            awk '$2 == "ray-workers" { print $1 }'); do
            scancel --signal=TERM "$step_id" 2>/dev/null || true
        done
        for _ in {1..100}; do kill -0 "$srun_pid" 2>/dev/null && sleep 0.1 || break; done
    fi
    for pid in $srun_pid $head_pid; do
        if kill "$pid" 2>/dev/null; then wait "$pid" || true; fi
    done
    rm -rf "$RAY_TMPDIR"
    if [[ $should_requeue ]]; then scontrol requeue "$SLURM_JOB_ID"; fi
}
trap clean_up_job EXIT
trap 'exit 143' TERM
trap 'should_requeue=yes; exit 143' USR1 # sent 120 s before the time limit

# The first IPv4 address of the host name, or else of an interface. Loopback addresses, to which
# some systems resolve their host name, are unreachable from other nodes.
head_ip=${CATFIT_HEAD_IP:-$(
    { getent ahostsv4 "$(hostname)" || true; hostname -I; } |
        awk '$1 !~ /^127\./ && !address { address = $1 } END { print address }'
)}

run_ray_head "$head_ip" &
head_pid=$!
address_file=$RAY_TMPDIR/ray/ray_current_cluster
until [[ -s $address_file ]]; do
    kill -0 "$head_pid" 2>/dev/null || { echo "Ray's head failed to start" >&2 && exit 1; }
    sleep 0.5
done
head_address=$(<"$address_file")

srun --job-name=ray-workers --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" \
    --ntasks-per-node=1 --whole --cpu-bind=none --kill-on-bad-exit=0 --wait=0 --export=ALL \
    bash -c "$(declare -f run_ray_node run_ray_worker)
        run_ray_worker $head_address $SLURMD_NODENAME" &
srun_pid=$!

catfit fit --address "$head_address" "$@" &
driver_pid=$!
while kill -0 "$driver_pid" 2>/dev/null; do
    kill -0 "$head_pid" 2>/dev/null && kill -0 "$srun_pid" 2>/dev/null ||
        { echo "Ray has stopped; the same command resumes the fit" >&2 && exit 1; }
    sleep 1 &
    wait $! || true
done
wait "$driver_pid"
