#!/usr/bin/env bash
# tools/srun.sh PARTITION JOB_NAME SCRIPT [arguments]
# GPUS (8), GPUS_PER_NODE (up to 8), CPUS_PER_TASK (5) and SRUN_ARGS are as in MMDetection.
# GPUS_PER_NODE=0 asks for no GPU, and runs GPUS processes on CPUs.
set -euo pipefail
tasks=${GPUS:-8}
each=${GPUS_PER_NODE:-$((tasks < 8 ? tasks : 8))}
request=(--partition="$1" --job-name="$2" --ntasks="$tasks" --cpus-per-task="${CPUS_PER_TASK:-5}")
if ((each > 0)); then
    request+=(--gres="gpu:$each" --ntasks-per-node="$each")
fi
# shellcheck disable=SC2086 # SRUN_ARGS holds several words.
exec srun "${request[@]}" --kill-on-bad-exit=1 ${SRUN_ARGS:-} \
    "${PYTHON:-python}" -u "${@:3}" --launcher slurm
