"""A run's history at a bounded size, and the files made from it: HTML and TensorBoard events."""
