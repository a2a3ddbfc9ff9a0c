"""Users' files in, one Study out."""
