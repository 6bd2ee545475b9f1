"""Tree search, the network evaluations that it asks for, and games played with it."""
