"""Sweeps: many runs under one name, planned and submitted together."""
