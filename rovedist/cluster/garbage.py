"""Settings of Python's garbage collector, which by default takes a quarter of an import's time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

SELDOM = 100_000
"""New objects between collections while a process imports, and keeps nearly all that it makes."""
OFTEN = 700
"""The same while it computes, so that garbage which holds arrays does not pile up."""


@contextmanager
def collecting(threshold: int) -> Iterator[None]:
    """Within this, garbage is collected after each `threshold` new objects."""
    before = gc.get_threshold()
    gc.set_threshold(threshold, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
