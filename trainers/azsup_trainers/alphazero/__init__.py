"""AlphaZero for Dots and Boxes."""
