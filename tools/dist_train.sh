#!/usr/bin/env bash
# tools/dist_train.sh CONFIG GPUS [options of train.py]
# Without GPUs, GPUS is the number of CPU processes. For several machines, see torchrun.sh.
set -euo pipefail
: "${2:?usage: $0 CONFIG GPUS [options]}"
exec "$(dirname "$0")/torchrun.sh" "$2" "$(dirname "$0")/train.py" "${@:1:1}" "${@:3}"
