"""Trainers' registrations and settings: defaults, profiles, layering and fitting to the machine."""
