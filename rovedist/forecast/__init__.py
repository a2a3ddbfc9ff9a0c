"""Forecasts of where animals go from release sites or from their last fix."""
