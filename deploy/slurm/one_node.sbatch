#!/bin/bash
# Run any command on one node, on threads. From an environment that has coexpr-dask:
#     sbatch one_node.sbatch compare sp1.tsv sp2.tsv --orthologs orthologs.tsv --out results
# The job's cores and memory are detected. If it is requeued or runs out of time, the same command resumes.
#SBATCH --job-name=coexpr
#SBATCH --nodes=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=8G
#SBATCH --time=02:00:00
#SBATCH --requeue

exec coexpr-dask "$@"
