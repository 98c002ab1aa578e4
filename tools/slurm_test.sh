#!/usr/bin/env bash
# tools/slurm_test.sh PARTITION JOB_NAME CONFIG CHECKPOINT [options of test.py]; see srun.sh.
set -euo pipefail
: "${4:?usage: $0 PARTITION JOB_NAME CONFIG CHECKPOINT [options]}"
exec "$(dirname "$0")/srun.sh" "$1" "$2" "$(dirname "$0")/test.py" "${@:3}"
