"""Collar files in, filtered and scheduled fixes out."""
