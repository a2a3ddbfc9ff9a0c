"""Python's garbage collector, in a process that imports much and keeps all of it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

SELDOM, OFTEN = 100_000, 700
"""New objects between collections. At Python's own 700, these take a quarter of an import's time,
but garbage that holds arrays does not pile up."""


@contextmanager
def collecting(threshold: int) -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(threshold, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
