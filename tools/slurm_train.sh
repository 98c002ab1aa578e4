#!/usr/bin/env bash
# tools/slurm_train.sh PARTITION JOB_NAME CONFIG WORK_DIR [options of train.py]; see srun.sh.
set -euo pipefail
: "${4:?usage: $0 PARTITION JOB_NAME CONFIG WORK_DIR [options]}"
exec "$(dirname "$0")/srun.sh" "$1" "$2" "$(dirname "$0")/train.py" "$3" --work-dir "$4" "${@:5}"
