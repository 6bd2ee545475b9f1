"""The measurements. Each is a function of a `Probe`, and runs in a process of its own."""
