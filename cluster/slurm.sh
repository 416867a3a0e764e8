#!/usr/bin/env bash
# One Ray node a Slurm task. From a checkout that all nodes share, after `scripts/install`:
#   sbatch cluster/slurm.sh dureader/best output=/shared/runs/dureader
# Seeds train side by side, a GPU each, so ask for no more GPUs than there are runs.
#SBATCH --job-name=mrc-dist
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-task=4
#SBATCH --cpus-per-task=16
#SBATCH --requeue
#SBATCH --signal=B:TERM@120
set -euo pipefail

export PATH=$PWD/.venv/bin:$PATH
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9  # one message is sent even with them off

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${nodes[0]}:$port  # this script runs on the first node
gpus=${SLURM_GPUS_PER_TASK:-0}  # perhaps with a type, as in a100:4
sizes=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${gpus##*:}")
# Some versions of Slurm, from 22.05 on, do not pass this on to srun. Ray would get one CPU.
task=(--nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
started=()
home=$(mktemp -d)
trap 'kill "${started[@]}" 2>/dev/null || true; rm -rf "$home"' EXIT

# Ray Train asks the dashboard about its runs each second. It must be this cluster's.
dashboard=(--include-dashboard=true --dashboard-host=127.0.0.1 --dashboard-port=0)
unset RAY_API_SERVER_ADDRESS

# Unless its home holds this file, the head asks three metadata addresses which cloud it is on.
echo '{}' >"$home/ray_bootstrap_config.yaml"
export HF_HOME=${HF_HOME:-$HOME/.cache/huggingface}
export AWS_SHARED_CREDENTIALS_FILE=${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}
export AWS_CONFIG_FILE=${AWS_CONFIG_FILE:-$HOME/.aws/config}
srun "${task[@]}" --nodelist="${nodes[0]}" env HOME="$home" \
    ray start --block --head --port="$port" "${dashboard[@]}" "${sizes[@]}" &
started+=($!)
for node in "${nodes[@]:1}"; do
    srun "${task[@]}" --nodelist="$node" ray start --block --address="$address" "${sizes[@]}" &
    started+=($!)
done

export RAY_ADDRESS=$address
timeout 300 python - "${#nodes[@]}" <<'PYTHON'
import sys, time, ray
while not ray.is_initialized():
    try:
        ray.init()
    except ConnectionError:
        time.sleep(1)
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
PYTHON

# Before the time limit Slurm signals this script, and the runs stop at a checkpoint.
python -m mrc_dist run "$@" &
driver=$!
trap 'kill -TERM "$driver"; wait "$driver"; exit $?' TERM
wait "$driver"
