"""Worker jobs on SLURM and PBS."""
