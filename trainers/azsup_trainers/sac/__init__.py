"""Soft Actor-Critic, for Gymnasium tasks and for placing parts on a circuit board."""
