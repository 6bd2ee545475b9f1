"""From users' text files to batches of token ids."""
