"""The movement model: arrays in, arrays out."""
