"""What the dashboard reads. All that may be slow runs in the feed's threads."""
