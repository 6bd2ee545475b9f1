"""Translating with trained weights, and scoring the result."""
