"""Simulated tracks, their patterns, and synthetic studies."""
