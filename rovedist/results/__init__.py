"""What a run holds, as values."""
