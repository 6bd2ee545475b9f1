"""What the trainers share: device, checkpoints, workers and compiled kernels."""
