"""Soft Actor-Critic, for Gymnasium tasks and for placing parts on a circuit board."""

PCB = "pcb"
"""The value of the setting `env` for placement."""
