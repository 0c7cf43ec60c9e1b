#!/usr/bin/env bash
# Trains on four GPUs of one machine, as the paper did:  launch/four_gpus.sh --config=ntu_xsub
# One process drives them all, and the config's batch is split between them.
set -euo pipefail
export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES:-0,1,2,3}"
exec thct train "$@"
