"""Dots and Boxes. Only `graph_body` imports torch."""
