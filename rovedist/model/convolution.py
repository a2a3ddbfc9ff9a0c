"""A field convolved with radial kernels, at some of its cells.

Far from its middle a kernel is smooth, and there a coarser grid serves (multilevel summation with
B-splines: Hardy and others 2016). Near its middle it is continued by a polynomial in the squared
distance, which makes a kernel that is smooth everywhere. That one is convolved by FFT on the
coarse grid's nodes, and interpolated. What is left near the middle is summed cell by cell.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.movement import lagrange
from rovedist.model.kernels.two_grids import NODES, Interpolation, add_far, add_near, spread
from rovedist.model.kernels.vector import LANES


class Split(NamedTuple):
    """Nodes are `spacing` cells apart, and the polynomial takes the kernel's place within `near`
    cells. The two are equal at so many `matched` distances from there on."""

    spacing: int
    near: int
    matched: int


SPLITS = Split(4, 16, 7), Split(4, 32, 10), Split(2, 32, 10)
"""From the cheapest to the most accurate."""
COARSEST = Split(8, 16, 5)
"""For derivatives alone: a kernel that ends between its nodes is off by twice the bound."""
NEAR = max(split.near for split in SPLITS)
CANCELLATION = 12 * float(np.finfo(np.float32).eps)
"""The rounding of sums whose terms differ in sign, relative to the negative ones."""
FFT_ROUNDING = 1e-12
"""Of an FFT in double precision, relative to `sum(|k|) * max(Q)`: some thousand roundings."""
REMAINDERS = {NODES: 1e-3, 20: 1.8}
"""Interpolating to and from the nodes errs by less than the sum of the kernel's halved differences
of these orders, times these factors. The first follows the splines' error in long waves, and the
second that in short ones. The worst is a kernel that ends abruptly, at about 1.5."""
SINGLE = 1e-6
"""The rounding of a field in single precision and of sums over it, relative to the result."""


def _spline(x: NDArray[Any]) -> Floats:
    """The B-spline that spans NODES nodes, at these distances from its middle."""
    ramps = ((NODES / 2 - k - np.abs(x)).clip(0) ** (NODES - 1) for k in range(NODES // 2))
    terms = [(-1) ** k * math.comb(NODES, k) * ramp for k, ramp in enumerate(ramps)]
    return np.sum(terms, axis=0) / math.factorial(NODES - 1)


@cache
def _interpolation(spacing: int) -> Interpolation:
    weights = _spline(np.arange(spacing)[:, None] / spacing + NODES // 2 - 1 - np.arange(NODES))
    both = np.einsum("ai,bj->abij", weights, weights).reshape(spacing, spacing, LANES)
    return Interpolation(spacing, both.astype("f4"), weights[:, ::-1].T.ravel().astype("f4"))


@lru_cache(maxsize=256)
def _sharpening(length: int) -> NDArray[np.float32]:
    """By frequency, what undoes the splines' smoothing on the way to the nodes and back."""
    nodes, angles = np.arange(NODES) - NODES // 2, np.linspace(0, np.pi, length // 2 + 1)
    return ((np.cos(np.outer(angles, nodes)) * _spline(nodes)).sum(axis=1) ** -2).astype("f4")


@cache
def _continuation(split: Split) -> tuple[NDArray[np.bool_], Floats]:
    squares = np.arange(split.near + split.matched) ** 2
    near = squares[: split.near + 1, None] + squares[: split.near + 1]
    inside = near < split.near**2
    return inside, lagrange(squares[split.near :], near[inside]).T


class SplitKernel:
    """One quadrant of a radial kernel, as its `near` part and its `far` part on the nodes."""

    def __init__(self, quadrant: Floats, split: Split):
        spacing, near, matched = split
        self.near, self.far, self.spacing = quadrant[:0], quadrant, spacing
        if len(quadrant) <= near:
            self.near = np.pad(quadrant, [(0, 0), (0, near + 1 - len(quadrant))])
            self.far = quadrant[:0]
        else:
            if len(quadrant) < near + matched:
                quadrant = np.pad(quadrant, (0, near + matched - len(quadrant)))
            (inside, weights), own = _continuation(split), quadrant[: near + 1, : near + 1]
            smooth = own.copy()
            smooth[inside] = weights @ quadrant[0, near : near + matched]
            self.near, self.far = (own - smooth)[:near], quadrant[::spacing, ::spacing].copy()
            corner = smooth[::spacing, ::spacing]
            self.far[: len(corner), : len(corner)] = corner

    def error(self) -> float:
        """The most by which a sum is off beyond SINGLE of itself, for a field between 0 and 1."""
        if not len(self.far):
            return 0.0
        area, half = self.spacing**2, max(REMAINDERS) // 2
        cancelled = plane_sum(self.near.clip(max=0)) + area * plane_sum(self.far.clip(max=0))
        error = CANCELLATION * cancelled + FFT_ROUNDING * area * plane_sum(self.far)
        zeros = np.zeros((2 * half, len(self.far)))
        below = np.concatenate([self.far, zeros])
        rows = np.concatenate([below[half:0:-1], below])
        for order, factor in REMAINDERS.items():
            differences = np.diff(rows[half - order // 2 :], order, axis=0)
            error += factor / 2**order * area * plane_sum(differences)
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


def convolve_every_cell(quadrant: Floats, field: NDArray[Any], cells: Ints) -> Floats:
    """The sums at (row or column, cell) `cells`, by an FFT in double precision on the field's grid.

    That takes several times as long as a split kernel, but also serves one that ends abruptly.
    """
    first, stop = cells.min(axis=1), cells.max(axis=1) + 1
    ends = zip(field.shape, first, stop, strict=True)
    down, across = (_length(*it, len(quadrant) - 1) for it in ends)
    spectrum = fft.fft(fft.rfft(field.astype(float), across), down, axis=0, overwrite_x=True)
    product = _times(spectrum, _kernel_spectrum(quadrant, down, across))
    rows = fft.ifft(product, axis=0, overwrite_x=True)[first[0] : stop[0]]
    return fft.irfft(rows, across)[cells[0] - first[0], cells[1]]


def _kernel_spectrum(quadrant: NDArray[Any], down: int, across: int) -> NDArray[Any]:
    """A quadrant of the spectrum of an even kernel, which is its cosine transform."""
    return fft.dct(fft.dct(quadrant, 1, down // 2 + 1, axis=0), 1, across // 2 + 1)


def _times(spectrum: NDArray[Any], kernel: NDArray[Any]) -> NDArray[Any]:
    """Multiply a field's spectrum, in place, by that of a kernel."""
    spectrum[: len(kernel)] *= kernel
    spectrum[len(kernel) :] *= kernel[-2:0:-1]
    return spectrum


class Convolution:
    """For fields of one `shape`, at (row or column, cell) `cells`. `precision` is the FFT's.

    Those lie at least NEAR from the field's edges.
    """

    def __init__(
        self, kernels: Sequence[SplitKernel], shape: Sequence[int], precision: Any, cells: Ints
    ):
        self._precision, spacing = precision, kernels[0].spacing
        self._spacing, self._cells, margin = spacing, cells, NODES - 1
        self._near = [
            np.hstack([it.near[:, :0:-1], it.near[:, :-1]]).astype("f4", "C") for it in kernels
        ]
        for near in self._near:
            near[:1] /= 2
        self._nodes = [-(-size // spacing) + margin for size in shape]
        first, stop = cells.min(axis=1) // spacing, cells.max(axis=1) // spacing + margin + 1
        self._rows, radius = slice(first[0], stop[0]), len(kernels[0].far) - 1
        self._among = cells - [[first[0] * spacing], [0]]
        self._lengths = [_length(*it, radius) for it in zip(self._nodes, first, stop, strict=True)]
        self._far = [
            _kernel_spectrum(it.far.astype(precision), *self._lengths)
            for it in kernels
            if len(it.far)
        ]
        for far in self._far:
            far *= np.outer(*map(_sharpening, self._lengths))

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
        nodes, line = np.empty(self._nodes, "f4"), np.zeros(field.shape[1] + 2 * LANES, "f4")
        spread(field, _interpolation(self._spacing), line, nodes)
        padded = np.zeros(self._lengths, self._precision)
        padded[: len(nodes), : nodes.shape[1]] = nodes
        return fft.fft(fft.rfft(padded), axis=0, overwrite_x=True)

    def _add_far(self, spectrum: Any, far: Any, out: Floats) -> None:
        rows = fft.ifft(_times(spectrum, far), axis=0, overwrite_x=True)[self._rows]
        nodes = fft.irfft(rows, self._lengths[1])
        add_far(nodes.astype("f4", copy=False), _interpolation(self._spacing), self._among, out)
