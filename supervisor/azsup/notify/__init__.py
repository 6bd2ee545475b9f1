"""Telling the user what has happened to a run, through a command or an Apprise URL."""
