#!/bin/bash
# Trains under Slurm through as many time limits as it takes. Its arguments go to mgpu_train:
#
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 train.sbatch --layers 4096,4096 --epochs 900
#
# Ask for GPUs by the node: --gpus-per-task hides from each rank those that NCCL must reach.
# A requeued job keeps its id, and so its folder, runs/slurm-<id>, and resumes from there.

#SBATCH --job-name=mgpu
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# The ranks get SIGUSR1 two to three minutes before the limit, stop at one step, and save.
#SBATCH --signal=USR1@120

# Do not pass SIGTERM on to srun: it would kill the ranks at once. Slurm signals them itself.
# A site's KillOnBadExit or WaitTime would kill the ranks that exit last, and hide the status 75.
srun --mpi=pmix --kill-on-bad-exit=0 --wait=0 "${MGPU_TRAIN:-mgpu_train}" "$@"
status=$?

# 75: stopped, with the checkpoint safe. A job that was cancelled does not get this far.
if [[ $status == 75 ]]; then
    # One task of an array has the array's own id, which stands for all of them.
    task=${SLURM_ARRAY_TASK_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
    scontrol requeue "${task:-$SLURM_JOB_ID}"
fi
exit "$status"
