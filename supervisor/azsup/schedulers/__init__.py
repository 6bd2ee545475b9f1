"""Sharing machines: claims on this one's GPUs and CPUs, and talking to Slurm."""
