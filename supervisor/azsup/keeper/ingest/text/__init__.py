"""Metrics and progress from a script that does not report them."""
