#!/usr/bin/env bash
# Runs one shard of a batch in each task of a Slurm job array. See docs/clusters.md.
#
#   sbatch --array=1-8 deploy/slurm-array.sh cases.csv -o /shared/covered --hide text
#
# The arguments go to `orveil batch`. With ORVEIL_IMAGE set, it runs in that Apptainer image.
#
#SBATCH --job-name=orveil
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=24:00:00
set -euo pipefail

task=${SLURM_ARRAY_TASK_ID:?submit this with sbatch --array=1-N}
first=$SLURM_ARRAY_TASK_MIN last=$SLURM_ARRAY_TASK_MAX count=$SLURM_ARRAY_TASK_COUNT
if ((last - first + 1 != count)); then
    echo "Error: the array has gaps. Submit one range, such as --array=1-8." >&2
    exit 2
fi

orveil=(orveil)
if [[ -n ${ORVEIL_IMAGE:-} ]]; then
    orveil=(apptainer run ${CUDA_VISIBLE_DEVICES:+--nv} "$ORVEIL_IMAGE")
fi
# Shards count from 1, wherever the array starts.
exec "${orveil[@]}" batch "$@" --shard "$((task - first + 1))/$count"
