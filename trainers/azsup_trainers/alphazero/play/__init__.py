"""Using a trained network: `azsup alphazero play`, `analyse` and `match`."""
