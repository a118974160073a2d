#!/bin/bash
# sbatch recipes/accelerate/slurm.sbatch pretrain CORPUS --recipe paper-base --output DIR
#
# DIR must be on a file system that the nodes share. A job that is pre-empted is requeued, and resumes. After one that
# reaches its time limit, submit the same line again.
#SBATCH --job-name=bert-repro
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@180
set -euo pipefail

nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
export MAIN_NODE=${nodes%%$'\n'*}
export MAIN_PORT=${MAIN_PORT:-29500}

# If the nodes' names resolve to loopback or to the wrong network, name the interface that joins them:
# export GLOO_SOCKET_IFNAME=eth0 NCCL_SOCKET_IFNAME=eth0

# Some releases of srun do not inherit --cpus-per-task. The single quotes leave $SLURM_NODEID for each node to fill in.
srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" bash -c 'exec torchrun \
    --nnodes "$SLURM_NNODES" --node-rank "$SLURM_NODEID" --nproc-per-node "$SLURM_GPUS_ON_NODE" \
    --master-addr "$MAIN_NODE" --master-port "$MAIN_PORT" \
    -m hf_bert_repro "$@"' bert-repro "$@"
