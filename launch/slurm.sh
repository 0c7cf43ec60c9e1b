#!/usr/bin/env bash
# Trains on several hosts, one process each:  sbatch launch/slurm.sh --config=ntu_xsub
# The prepared data and the run folder must be on a disk that all hosts share.
# A pre-empted job saves, and resumes when Slurm starts it again.
#SBATCH --job-name=thct
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --signal=TERM@60
set -euo pipefail
first_host=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export THCT_COORDINATOR="$first_host:$((20000 + SLURM_JOB_ID % 10000))"
export THCT_NUM_PROCESSES="$SLURM_NTASKS"
srun --kill-on-bad-exit bash -c 'THCT_PROCESS_ID=$SLURM_PROCID exec thct train "$@"' thct "$@"
