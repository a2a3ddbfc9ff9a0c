"""A field convolved with radial kernels, at some of its cells.

Far from its middle a kernel is smooth, and there a coarser grid serves (multilevel summation:
Skeel, Tezcan and Hardy 2002). Within NEAR cells it is continued by a polynomial in the squared
distance, which makes a kernel that is smooth everywhere. That one is convolved by FFT on the
coarse grid's nodes, and interpolated. What is left within NEAR is summed cell by cell.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.memory import CELLS
from rovedist.model.kernels.movement import lagrange, mirrored
from rovedist.model.kernels.two_grids import (
    NEAR,
    NODES,
    Interpolation,
    add_far,
    add_near,
    add_whole,
    spread,
)

SPACINGS = (8, 4, 2, 1)
"""Cells between nodes. At 1 it is a plain FFT, which is all that a field of doubles has."""
ROUNDING = 4.0
"""An FFT convolution errs by less than this many machine epsilons of `sum(|k|) * max(Q)`."""
REMAINDER = 0.006
"""Interpolating to and from the nodes errs by less than this times the sum of the kernel's
differences of order NODES. The worst is a kernel that ends abruptly, at about 0.004."""
SINGLE = 1e-6
"""The rounding of a field in single precision and of sums over it, relative to the result."""
_MATCHED = slice(NEAR, NEAR + 6)
"""The distances at which the polynomial equals the kernel."""


@cache
def _interpolation(spacing: int) -> Interpolation:
    weights = lagrange(np.arange(NODES) + 1 - NODES // 2, np.arange(spacing) / spacing).T
    both = np.einsum("ai,bj->abij", weights, weights).reshape(spacing, spacing, CELLS)
    return Interpolation(spacing, both.astype("f4"), weights[:, ::-1].T.ravel().astype("f4"))


@cache
def _continuation() -> tuple[NDArray[np.bool_], Floats]:
    squares = np.arange(_MATCHED.stop) ** 2
    near = squares[: NEAR + 1, None] + squares[: NEAR + 1]
    return near < NEAR**2, lagrange(squares[_MATCHED], near[near < NEAR**2]).T


class SplitKernel:
    """One quadrant of a radial kernel, as its `near` part and its `far` part on the nodes."""

    def __init__(self, quadrant: Floats, spacing: int):
        self.near, self.far, self._spacing = quadrant[:0], quadrant, spacing
        self._sampled = quadrant
        if spacing > 1 and len(quadrant) <= NEAR:
            self.near = np.pad(quadrant, [(0, 0), (0, NEAR + 1 - len(quadrant))])
            self.far = quadrant[:0]
        elif spacing > 1:
            if len(quadrant) < _MATCHED.stop:
                quadrant = np.pad(quadrant, (0, _MATCHED.stop - len(quadrant)))
            (inside, weights), own = _continuation(), quadrant[: NEAR + 1, : NEAR + 1]
            smooth = own.copy()
            smooth[inside] = weights @ quadrant[0, _MATCHED]
            self.near, self.far = (own - smooth)[:NEAR], quadrant[::spacing, ::spacing].copy()
            self._sampled, corner = self.far.copy(), smooth[::spacing, ::spacing]
            self.far[: len(corner), : len(corner)] = corner

    def rounding(self, precision: Any) -> float:
        """The most by which an FFT is off, for a field between 0 and 1."""
        return ROUNDING * float(np.finfo(precision).eps) * self._spacing**2 * plane_sum(self.far)

    def error(self, share: float) -> float:
        """The most by which all else puts a sum off, beyond this `share` and SINGLE of the sum."""
        area, unit, error = self._spacing**2, ROUNDING * float(np.finfo(np.float32).eps), 0.0
        if self._spacing > 1 and len(self.far):
            cancelled = plane_sum(self.near.clip(max=0)) + area * plane_sum(self.far.clip(max=0))
            error += 2 * unit * cancelled
            rows = [self.far[NODES // 2 : 0 : -1], self.far, np.zeros((NODES, len(self.far)))]
            remainders = REMAINDER * np.abs(np.diff(np.concatenate(rows), NODES, axis=0))
            # The kernel rises and then falls, so near a node it is least at one of two corners.
            half, least = NODES // 2, np.zeros(remainders.shape)
            inner = (np.arange(half, len(self.far)) - NODES).clip(0)
            corners = self._sampled[inner][:, inner], self._sampled[half:, half:]
            least[: len(inner), : len(inner)] = np.minimum(*corners)
            error += 2 * area * plane_sum((remainders - share / 2 * least).clip(0))
        return error


def plane_sum(quadrant: Floats) -> float:
    """Of the sizes of a symmetric table's entries."""
    sizes = np.abs(quadrant)
    rows = 2 * sizes.sum(axis=1) - sizes[:, 0]
    return float(2 * rows.sum() - rows[:1].sum())


def _length(size: int, first: int, stop: int, radius: int) -> int:
    """Of an FFT along one axis that does not wrap round into the nodes from `first` to `stop`."""
    needed = max(radius + max(size - first, stop), size, 2 * radius + 2)
    return 2 * fft.next_fast_len(-(-needed // 2), real=True)


class Convolution:
    """For fields of one `shape`, at (row or column, cell) `cells`. `precision` is the FFT's.

    With a `spacing` above 1, those lie at least NEAR from the field's edges.
    """

    def __init__(
        self,
        kernels: Sequence[SplitKernel],
        spacing: int,
        shape: Sequence[int],
        precision: Any,
        cells: Ints,
    ):
        self._precision = precision
        self._spacing, self._cells, margin = spacing, cells, (NODES - 1) * (spacing > 1)
        self._near = [mirrored(it.near)[:, :CELLS].astype(np.float32, order="C") for it in kernels]
        for near in self._near:
            near[:1] /= 2
        self._nodes = [-(-size // spacing) + margin for size in shape]
        first, stop = cells.min(axis=1) // spacing, cells.max(axis=1) // spacing + margin + 1
        self._rows, radius = slice(first[0], stop[0]), len(kernels[0].far) - 1
        self._among = cells - [[first[0] * spacing], [0]]
        self._lengths = [_length(*it, radius) for it in zip(self._nodes, first, stop, strict=True)]
        down, across = (length // 2 + 1 for length in self._lengths)
        # The spectrum of an even kernel is its cosine transform.
        self._far = [
            fft.dct(fft.dct(it.far.astype(precision), 1, down, axis=0), 1, across)
            for it in kernels
            if len(it.far)
        ]

    def __call__(self, field: NDArray[Any], count: int = 1) -> Floats:
        """(kernel, cell) sums, with the first `count` kernels."""
        sums = np.zeros((count, self._cells.shape[1]))
        for near, out in zip(self._near, sums, strict=False):
            if len(near):
                add_near(field, near, self._cells, out)
        if self._far:
            spectrum = self._spectrum(field)
            for far, out in zip(self._far, sums, strict=False):
                self._add_far(spectrum.copy() if count > 1 else spectrum, far, out)
        return sums

    def _spectrum(self, field: NDArray[Any]) -> Any:
        if self._spacing > 1:
            nodes, line = np.empty(self._nodes, "f4"), np.zeros(field.shape[1] + 2 * CELLS, "f4")
            spread(field, _interpolation(self._spacing), line, nodes)
            field = nodes
        padded = np.zeros(self._lengths, self._precision)
        padded[: len(field), : field.shape[1]] = field
        return fft.fft(fft.rfft(padded), axis=0, overwrite_x=True)

    def _add_far(self, spectrum: Any, far: Any, out: Floats) -> None:
        spectrum[: len(far)] *= far
        spectrum[len(far) :] *= far[-2:0:-1]
        nodes = fft.irfft(
            fft.ifft(spectrum, axis=0, overwrite_x=True)[self._rows], self._lengths[1]
        )
        if self._spacing > 1:
            single = nodes.astype(np.float32, copy=False)
            add_far(single, _interpolation(self._spacing), self._among, out)
        else:
            out += nodes[*self._among]


class DirectSums:
    """As a Convolution in single precision, for a few cells, and off by only SINGLE."""

    def __init__(self, quadrants: Sequence[Floats], cells: Ints):
        margins = (0, 0), (CELLS, CELLS)
        self._tables = [np.pad(mirrored(it.astype(np.float32)), margins) for it in quadrants]
        self._cells = cells

    def __call__(self, field: NDArray[Any], count: int = 1) -> Floats:
        sums = np.zeros((count, self._cells.shape[1]))
        for table, out in zip(self._tables, sums, strict=False):
            add_whole(field, table, self._cells, out)
        return sums
