"""The dashboard's panes. Each turns the scene into lines, and keeps only its own scrolling."""
