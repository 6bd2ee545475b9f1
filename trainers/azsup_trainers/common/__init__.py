"""What the trainers share. Nothing here knows of any one trainer."""
