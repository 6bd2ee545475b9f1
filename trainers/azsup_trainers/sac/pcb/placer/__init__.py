"""Placing a board with a trained policy: `azsup sac place`."""
