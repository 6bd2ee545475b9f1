"""The run folder: its formats, and how they are read, written and listed."""
