"""Readings of this machine, as plain values. Unknown is None."""
