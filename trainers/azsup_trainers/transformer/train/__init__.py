"""The training loop, and what it updates, validates and saves."""
