"""The keeper: one detached process a run, which starts, watches and ends its attempts."""
