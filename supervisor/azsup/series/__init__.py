"""A metric's history at a bounded size, for the dashboard and reports."""
