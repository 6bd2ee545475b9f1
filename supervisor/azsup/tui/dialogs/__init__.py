"""What the dashboard asks before it acts. Each is imported when it is first opened."""
