"""Samples of what a run uses, and of what holds it back."""
