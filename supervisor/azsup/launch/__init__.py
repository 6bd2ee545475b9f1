"""Starting runs, and making requests of them. Shared by the command line and the dashboard."""
