"""How memory and habitat shape an animal's movement, and the home range that follows."""

from importlib.metadata import version

__version__ = version("rovedist")
