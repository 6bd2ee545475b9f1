"""The trainer's side of a run folder.

Standard library only, and Python 3.8 syntax: it is imported by scripts in other environments.
"""
