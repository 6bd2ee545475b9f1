"""The trainers that ship with azsup. They use only its public API."""
