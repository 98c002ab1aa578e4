#!/usr/bin/env bash
# tools/dist_test.sh CONFIG CHECKPOINT GPUS [options of test.py]
# Without GPUs, GPUS is the number of CPU processes. For several machines, see torchrun.sh.
set -euo pipefail
: "${3:?usage: $0 CONFIG CHECKPOINT GPUS [options]}"
exec "$(dirname "$0")/torchrun.sh" "$3" "$(dirname "$0")/test.py" "${@:1:2}" "${@:4}"
