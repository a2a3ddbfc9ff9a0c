"""Defaults that `--help` shows, without importing the commands."""

FORECAST_RUNS, AREA_RUNS = 200, 50
POSTERIOR_DRAWS = 2000
