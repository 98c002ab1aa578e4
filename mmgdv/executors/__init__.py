"""Execution of independent jobs, on this machine or on Slurm."""
