"""The values that an unfinished command has computed so far.

Refinement and intervals are deterministic, so after a kill they are simply run again and find
their values here until they reach new ground.
"""

import hashlib
import time

import numpy as np

from rovedist.inference.search import Request, Value
from rovedist.store.arrays import array
from rovedist.store.run import Run

ROWS = 512
FLUSH_SECONDS = 2.0


class Journal:
    """Rows of (request's digest, log-likelihood, gradient, information), NaN until written."""

    def __init__(self, run: Run, command: str):
        self._run, self._path = run, f"journal-{command}"
        self._size = len(run.study.model.names)
        width = 3 + self._size + self._size**2
        group = run.root.require_group(self._path)
        if "values" not in group:
            dims = ["evaluation", "field"]
            shape, chunks = (0, width), (ROWS, width)
            group.create_array(
                "values", shape=shape, chunks=chunks, dtype=float, fill_value=np.nan,
                dimension_names=dims, overwrite=True,
            )  # fmt: skip
        self._array = array(group, "values")
        rows = np.asarray(self._array[...])
        self._known = {(row[0], row[1]): row for row in rows if not np.isnan(row[0])}
        self._pending: list[np.ndarray] = []
        self._flushed = time.monotonic()

    @staticmethod
    def _key(request: Request) -> tuple[float, float]:
        digest = hashlib.sha256(repr(request).encode()).digest()
        return float(int.from_bytes(digest[:6])), float(int.from_bytes(digest[6:12]))

    def get(self, request: Request) -> Value | None:
        row = self._known.get(self._key(request)) if request.gradient and self._known else None
        if row is None:
            return None
        gradient, information = np.split(row[3:], [self._size])
        return Value(row[2:3], gradient[None], information.reshape(1, self._size, -1))

    def add(self, request: Request, value: Value) -> None:
        """Only totals with derivatives are kept. The swarm saves its own generations."""
        if request.gradient and not request.by_animal:
            head = *self._key(request), value.loglik
            self._pending.append(
                np.concatenate([head, value.gradients[0], value.informations.ravel()])
            )
            if time.monotonic() - self._flushed > FLUSH_SECONDS:
                self.flush()

    def flush(self) -> None:
        if self._pending:
            self._array.append(np.array(self._pending))
        self._pending, self._flushed = [], time.monotonic()

    def discard(self) -> None:
        self._pending = []
        self._run.discard(self._path)
