"""`scripts/gpu-check`. Only `steps`, which run in children, import torch."""
