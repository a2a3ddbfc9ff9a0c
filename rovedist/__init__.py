"""How memory and habitat shape an animal's movement, and the home range that follows."""

__version__ = "0.2.0"
