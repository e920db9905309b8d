"""Folds trained side by side: on this machine's devices, or as Slurm jobs."""
