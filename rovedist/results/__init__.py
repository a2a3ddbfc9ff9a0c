"""A run's results, read from the store as values, tables and sentences."""
