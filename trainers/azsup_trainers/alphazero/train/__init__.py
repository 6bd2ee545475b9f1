"""Training: self-play, updates, the arena and the rating."""
