"""One module a verb, each with a `command` function and an `EXAMPLE` for its help."""
