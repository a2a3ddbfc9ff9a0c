"""From a model and starts to tracks and their patterns."""
