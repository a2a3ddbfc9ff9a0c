"""Searches on a pool of workers: the fit, the reduced models and validation."""
