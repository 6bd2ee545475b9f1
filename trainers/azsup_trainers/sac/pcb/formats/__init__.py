"""Board files: KiCad's and RL_PCB's, read and written."""
