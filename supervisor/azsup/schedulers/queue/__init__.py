"""A queue for this machine's GPUs and CPUs, with no daemon."""
