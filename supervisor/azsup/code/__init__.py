"""A project's source files: finding them, recording them, and freezing a copy to run."""
