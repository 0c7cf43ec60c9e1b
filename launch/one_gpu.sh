#!/usr/bin/env bash
# Trains on one GPU:  launch/one_gpu.sh --config=ntu_xsub
set -euo pipefail
export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES:-0}"
CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES%%,*}"
exec thct train "$@"
