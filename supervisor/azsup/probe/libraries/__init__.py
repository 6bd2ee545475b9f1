"""What the probe hooks in each library, besides torch's training loop."""
