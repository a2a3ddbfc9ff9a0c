"""The most items that the figures show. The page's captions quote these limits."""

MOST_TERMS = 40
MOST_CURVES = 12
MOST_PARAMETERS = 24
NAMED_ANIMALS = 30
"""More animals than this are drawn in the order of their estimates, without names."""
