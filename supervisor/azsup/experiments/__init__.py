"""Many runs at once: finding some, ranking them, and what differs between them."""
