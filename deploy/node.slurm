#!/bin/bash
# A rovedist command on one SLURM node, with a worker on each core. It submits no other job:
#
#     sbatch node.slurm fit study.toml --out run
#
# Edit the next three lines. To switch a line on, remove one # from its start.
##SBATCH --account=my-project
##SBATCH --partition=my-partition
#SBATCH --time=04:00:00
#
#SBATCH --job-name=rovedist
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=12G
#SBATCH --output=rovedist-%j.log
# Two minutes before the wall time, the driver saves and the job goes back into the queue.
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# Unless you submit with rovedist's environment active, activate it here.
# module load python
# source ~/rovedist-env/bin/activate

exec python3 -P -m rovedist.cluster.job slurm "$@"
