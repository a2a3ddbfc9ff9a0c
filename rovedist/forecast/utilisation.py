"""The utilisation distribution, from the cells that simulated animals visited.

Each animal keeps to a few cells of its own, so raw counts are noisy, and their extent grows with
the number of replicates. Each fix is therefore shared out among the cells around it, in proportion
to `Gaussian(distance) * Q ** selection`, where Q is the habitat preference. The Gaussian widens
with the fix's distance from the start, where fewer animals come. `selection` is chosen so that the
map's mean habitat score is that of the fixes: smoothing then neither blurs the preference for
habitat nor spills into the sea.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, Block, Blocks, Floats, Ints, blocks_of

BANDWIDTH = 0.4
"""The Gaussian's standard deviation is this * distance from the start / replicates ** (1 / 6)."""

TRUNCATE = 3.0
"""Standard deviations at which the Gaussian ends."""

MOST_SELECTION = 16.0
MOST_BLOCKS = 16_384


class Visits(NamedTuple):
    """The number of fixes in cells that are given by their rows and columns from the start.

    A long forecast has millions of such cells, so they are held and added with few bytes for each.
    """

    rows: NDArray[np.int32]
    cols: NDArray[np.int32]
    counts: NDArray[np.int32]

    @classmethod
    def of(cls, cells: Ints) -> "Visits":
        """Count the fixes of (row or column, replicate, time) tracks, but for the start."""
        rows, cols = (cells[..., 1:] - cells[..., :1]).reshape(2, -1).astype(np.int32)
        return cls.total([cls(rows, cols, np.ones(len(rows), np.int32))])

    def _keys(self) -> Ints:
        return (self.rows.astype(np.int64) << 32) + self.cols

    @classmethod
    def total(cls, parts: Sequence["Visits"]) -> "Visits":
        """The sum of `parts`, with each cell once, in an order that does not depend on theirs."""
        keys = np.concatenate([it._keys() for it in parts])
        keys.sort()
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        counts = np.zeros(len(keys), np.int32)
        for it in parts:
            np.add.at(counts, keys.searchsorted(it._keys()), it.counts)
        cols = keys.astype(np.int32)
        return cls(((keys - cols) >> 32).astype(np.int32), cols, counts)


class _Ring:
    """Fixes about equally far from the start, gathered on nodes half a `width` apart."""

    def __init__(self, visits: Visits, start: tuple[int, int], width: float) -> None:
        spacing, self._width = max(int(width / 2), 1), width
        nodes, places = [], []
        for offsets, origin in zip(visits[:2], start, strict=True):
            node, place = np.unique(np.round(offsets / spacing), return_inverse=True)
            nodes.append(origin + node * spacing)
            places.append(place)
        self._nodes = nodes
        self.counts = np.zeros((len(nodes[0]), len(nodes[1])))
        np.add.at(self.counts, (places[0], places[1]), visits.counts)
        self.weights = cache(self._weights)

    def _weights(self, axis: int, block: int) -> Floats:
        """(cell, node): the Gaussian along one axis, lowered so that it ends without a jump."""
        cells = block * BLOCK + np.arange(BLOCK)
        away = np.minimum(np.abs(cells[:, None] - self._nodes[axis]) / self._width, TRUNCATE + 1)
        return np.maximum(np.exp(-(away**2) / 2) - math.exp(-(TRUNCATE**2) / 2), 0)

    def blocks(self) -> set[Block]:
        """The blocks that the Gaussians of these fixes reach."""
        reach, (i, j) = int(TRUNCATE * self._width), np.nonzero(self.counts)
        rows, cols = self._nodes[0][i], self._nodes[1][j]
        ends = np.stack([rows - reach, rows + reach, cols - reach, cols + reach], 1) // BLOCK
        found: set[Block] = set()
        for top, bottom, left, right in np.unique(ends.astype(int), axis=0).tolist():
            found.update(product(range(top, bottom + 1), range(left, right + 1)))
        return found


def _rings(visits: Visits, start: tuple[int, int], replicates: int, blur: float) -> list[_Ring]:
    """Group the fixes by their distance from the start, in two rings for each doubling of it."""
    added = 0.0
    if blur:
        added = blur * math.sqrt(np.trace(np.cov(visits[:2], fweights=visits.counts, ddof=0)))
    ring_of_cell = np.round(2 * np.log2(np.maximum(np.hypot(visits.rows, visits.cols), 0.5)))
    return [
        _Ring(
            Visits(*(values[ring_of_cell == ring] for values in visits)),
            start,
            math.hypot(BANDWIDTH * 2 ** (ring / 2) / replicates ** (1 / 6), added),
        )
        for ring in np.unique(ring_of_cell).tolist()
    ]


def utilisation_of(
    visits: Visits,
    start: tuple[int, int],
    replicates: int,
    read: Callable[[list[Block]], Blocks],
    blur: float = 0.0,
    keep: Callable[[Iterable[tuple[Block, NDArray[np.float32]]]], Blocks] = dict,
) -> Blocks:
    """The utilisation distribution: each cell's share of the fixes, after smoothing.

    `read` gives habitat scores, which are NaN without data. `blur` adds smoothing, as a share of
    the fixes' root mean squared distance from their centre. The blocks are made one at a time, and
    `keep` collects them.
    """
    near: dict[Block, list[_Ring]] = {}
    rings = _rings(visits, start, replicates, blur)
    for ring in rings:
        for block in ring.blocks():
            near.setdefault(block, []).append(ring)
    if len(near) > MOST_BLOCKS:
        raise InputError(
            f"The simulated animals spread over more than the {MOST_BLOCKS * BLOCK**2:,} cells "
            "that a map may have. Forecast fewer --days."
        )
    scores = read(sorted(near))
    rows, cols = np.add(visits[:2], np.array(start)[:, None])
    at_fixes = np.empty(len(rows))
    for block, members in blocks_of(rows, cols).items():
        at_fixes[members] = scores[block][rows[members] % BLOCK, cols[members] % BLOCK]
    used = float(np.average(at_fixes, weights=visits.counts))

    def smoothed(selection: float) -> Iterator[tuple[Block, NDArray[np.float32]]]:
        def preference(block: Block) -> Floats:
            logs = (selection * (scores[block] - used)).clip(-200, 200)
            return np.nan_to_num(np.exp(logs, dtype=np.float64), copy=False)

        normalisers = {ring: np.zeros_like(ring.counts) for ring in rings}
        for block in scores:
            cells = preference(block)
            for ring in near[block]:
                normalisers[ring] += ring.weights(0, block[0]).T @ cells @ ring.weights(1, block[1])
        total = visits.counts.sum()
        shares = {r: r.counts / total / np.where(r.counts > 0, normalisers[r], 1) for r in rings}
        for i, j in scores:
            nearby = sum(r.weights(0, i) @ shares[r] @ r.weights(1, j).T for r in near[i, j])
            yield (i, j), (preference((i, j)) * nearby).astype(np.float32)

    @cache
    def excess(selection: float) -> float:
        """The map's mean habitat score less that of the fixes."""
        return sum(float(np.nansum(use * (scores[at] - used))) for at, use in smoothed(selection))

    selection = 0.0
    if any((np.abs(values - used) > 1e-6).any() for values in scores.values()) and excess(0.0) < 0:
        low, selection = 0.0, 2.0
        while selection < MOST_SELECTION and excess(selection) < 0:
            low, selection = selection, 2 * selection
        if excess(selection) > 0:
            selection = brentq(excess, low, selection, xtol=0.05)
    return keep((block, values) for block, values in smoothed(selection) if values.any())


def thresholds(utilisation: Blocks, shares: Sequence[float]) -> list[float]:
    """For each share, the least use in the smallest set of cells that holds that share.

    This is radix selection, which needs one block at a time: positive floats are in the order of
    their bits, so the upper half of a threshold's bits is found first, and then the lower half.
    """

    def histogram(upper: int | None) -> Floats:
        """The use by the upper half of its bits, or by the lower half where that is `upper`."""
        sums = np.zeros(2**16)
        for cells in utilisation.values():
            bits = cells[cells > 0].view(np.uint32)
            bits = bits if upper is None else bits[bits >> 16 == upper]
            halves = bits >> 16 if upper is None else bits & 0xFFFF
            np.add.at(sums, halves, bits.view(np.float32).astype(np.float64))
        return sums

    def select(sums: Floats, wanted: float) -> tuple[int, float]:
        """The bin in which the sum from the top reaches `wanted`, and what is wanted of it."""
        bins = np.flatnonzero(sums)[::-1]
        above = np.append(0.0, np.cumsum(sums[bins])[:-1])
        place = max(int(np.searchsorted(above, wanted)) - 1, 0)
        return int(bins[place]), wanted - above[place]

    whole, found = histogram(None), []
    for share in shares:
        upper, rest = select(whole, share * whole.sum())
        found.append(upper << 16 | select(histogram(upper), rest)[0])
    return np.array(found, np.uint32).view(np.float32).tolist()
