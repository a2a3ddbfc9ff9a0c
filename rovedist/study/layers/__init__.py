"""Rasters in, scaled bands on the grid out."""
