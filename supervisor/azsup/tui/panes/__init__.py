"""The dashboard's panes. Each turns the view into lines, and keeps only its own scrolling."""
