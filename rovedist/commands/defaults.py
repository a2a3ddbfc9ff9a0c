"""Defaults that `--help` shows, without importing the commands."""

FORECAST_RUNS = 200
POSTERIOR_DRAWS = 2000
