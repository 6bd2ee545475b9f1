"""Tricks that help only the CPU. Nothing here changes what is computed."""
