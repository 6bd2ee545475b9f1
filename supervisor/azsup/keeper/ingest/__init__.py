"""The sources of a run's metrics, progress and checkpoints."""
