"""A run's report, and the forms in which people and programs read it."""
