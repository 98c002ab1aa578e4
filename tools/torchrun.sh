#!/usr/bin/env bash
# tools/torchrun.sh PROCESSES SCRIPT [arguments]
# For several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT on each. One machine takes any
# free port unless PORT is set, so that two runs never clash.
set -euo pipefail
if [[ ${NNODES:-1} == 1 && -z ${PORT:-} ]]; then
    rendezvous=(--rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1)
else
    rendezvous=(--nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}"
        --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}")
fi
exec "${PYTHON:-python}" -m torch.distributed.run "${rendezvous[@]}" --nproc-per-node="$1" "${@:2}" \
    --launcher pytorch
