#!/usr/bin/env bash
# A search on all the GPUs of one SLURM node. In this folder, run `make install` first, which sets up the Python
# in .python-version. Then:
#   sbatch cluster.sbatch mil --data data/lung --out runs/lung
# At the time limit, the job queues itself again and the search resumes.
#SBATCH --job-name=histotune
#SBATCH --nodes=1
#SBATCH --gpus=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

.venv/bin/histotune search "$@" &
search=$!
trap 'kill "$search"; wait "$search" || true; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait "$search"
