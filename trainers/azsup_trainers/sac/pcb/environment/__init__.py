"""Placement as a reinforcement-learning environment: observations, actions and rewards."""
