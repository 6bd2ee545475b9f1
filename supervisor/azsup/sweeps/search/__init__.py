"""Searches: sweeps whose points Optuna chooses, one trial after another.

Only `study` and `choosing` import Optuna, and only a search's keeper, or the command that starts
the search, imports those.
"""
