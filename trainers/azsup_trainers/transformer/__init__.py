"""An encoder-decoder translation model and its trainer."""
