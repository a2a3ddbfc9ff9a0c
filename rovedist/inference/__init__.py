"""Optimisation and intervals. Sees the model only as points to evaluate."""
