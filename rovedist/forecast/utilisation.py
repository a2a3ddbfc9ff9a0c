"""The utilisation distribution, from the cells that simulated animals visited.

Each animal keeps to a few cells of its own, so raw counts are noisy, and their extent grows with
the number of replicates. Each fix is therefore shared out among the cells around it, in proportion
to `Gaussian(distance) * Q ** selection`, where Q is the habitat preference. Smoothing then neither
blurs the preference for habitat nor spills into the sea.
"""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, Block, Blocks, Floats, Ints, blocks_near, blocks_of

BANDWIDTH = 0.4
"""A release's standard deviation is this * distance from the start / replicates ** (1 / 6)."""

TRUNCATE = 3.0
"""Standard deviations at which the Gaussian ends."""

MOST_SELECTION = 16.0
MOST_BLOCKS = 16_384


class Visits(NamedTuple):
    """The number or weight of the fixes in cells, given by their rows and columns from the start.

    A long forecast has millions of such cells, so they are held and added with few bytes for each.
    """

    rows: NDArray[np.int32]
    cols: NDArray[np.int32]
    counts: NDArray[Any]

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


class Kernels:
    """Gaussians of one `width` around some fixes, which are gathered on nodes `spacing` apart."""

    def __init__(self, nodes: Ints, counts: NDArray[Any], spacing: int, width: float) -> None:
        lines, places = zip(*(np.unique(it, return_inverse=True) for it in nodes), strict=True)
        self._nodes, self._reach = [it * spacing for it in lines], int(TRUNCATE * width)
        self.counts = np.zeros([*map(len, lines)])
        np.add.at(self.counts, places, counts)
        away = np.arange(self._reach + 2) / width
        # Lowered, so that it ends without a jump.
        self._profile = np.maximum(np.exp(-(away**2) / 2) - math.exp(-(TRUNCATE**2) / 2), 0)

    def weights(self, axis: int, block: int) -> Floats:
        """(cell, node): the Gaussian along one axis."""
        cells = block * BLOCK + np.arange(BLOCK)
        return self._profile.take(np.abs(cells[:, None] - self._nodes[axis]), mode="clip")

    def blocks(self) -> set[Block]:
        """The blocks that the Gaussians reach."""
        i, j = np.nonzero(self.counts)
        return set(blocks_near(self._nodes[0][i], self._nodes[1][j], self._reach))


def kernels_of(visits: Visits, start: tuple[int, int], width: float) -> list[Kernels]:
    """The Gaussians of these fixes, in groups of at most BLOCK by BLOCK nodes."""
    spacing = max(int(width / 2), 1)
    nodes = np.round(np.add(visits[:2], np.array(start)[:, None]) / spacing).astype(np.int64)
    groups = blocks_of(*nodes).values()
    return [Kernels(nodes[:, at], visits.counts[at], spacing, width) for at in groups]


def widening_kernels(visits: Visits, start: tuple[int, int], replicates: int) -> list[Kernels]:
    """Gaussians that widen with the distance from the start, where fewer animals come.

    They have two widths for each doubling of that distance.
    """
    ring_of_cell = np.round(2 * np.log2(np.maximum(np.hypot(visits.rows, visits.cols), 0.5)))
    return [
        kernels
        for ring in np.unique(ring_of_cell).tolist()
        for kernels in kernels_of(
            Visits(*(values[ring_of_cell == ring] for values in visits)),
            start,
            BANDWIDTH * 2 ** (ring / 2) / replicates ** (1 / 6),
        )
    ]


def values_at(blocks: Blocks, rows: Ints, cols: Ints) -> Floats:
    """A map's values in these cells, which are 0 outside its blocks."""
    values = np.zeros(len(rows))
    for block, members in blocks_of(rows, cols).items():
        if block in blocks:
            values[members] = blocks[block][rows[members] % BLOCK, cols[members] % BLOCK]
    return values


class Utilisation:
    """Shares out the fixes of `kernels`. `read` gives habitat scores, NaN without data."""

    def __init__(self, kernels: Sequence[Kernels], read: Callable[[list[Block]], Blocks]) -> None:
        self._kernels, self._near = kernels, dict[Block, list[Kernels]]()
        for some in kernels:
            for block in some.blocks():
                self._near.setdefault(block, []).append(some)
        if len(self._near) > MOST_BLOCKS:
            raise InputError(
                f"The simulated animals spread over more than the {MOST_BLOCKS * BLOCK**2:,} cells "
                "that a map may have. Forecast fewer --days."
            )
        self._scores = read(sorted(self._near))

    def blocks(
        self, selection: float = 1.0, typical: float = 0.0, only: Container[Block] | None = None
    ) -> Iterator[tuple[Block, NDArray[np.float32]]]:
        """Each cell's share of the fixes, a block at a time. Fixes far from any data are left out.

        Scores are taken from a `typical` one, so that a strong selection does not overflow.
        """

        def preference(block: Block) -> Floats:
            logs = (selection * (self._scores[block] - typical)).clip(-200, 200)
            return np.fmax(np.exp(logs, dtype=np.float64), 0)

        sums = {it: np.zeros_like(it.counts) for it in self._kernels}
        for i, j in self._scores:
            cells = preference((i, j))
            for it in self._near[i, j]:
                sums[it] += it.weights(0, i).T @ cells @ it.weights(1, j)
        total = sum(it.counts[own > 0].sum() for it, own in sums.items())
        for it, own in sums.items():
            np.divide(it.counts, total * own, out=own, where=own > 0)
        for i, j in (it for it in self._scores if only is None or it in only):
            nearby = sum(k.weights(0, i) @ sums[k] @ k.weights(1, j).T for k in self._near[i, j])
            if (values := (preference((i, j)) * nearby).astype(np.float32)).any():
                yield (i, j), values

    def with_habitat_of(
        self, visits: Visits, start: tuple[int, int]
    ) -> Iterator[tuple[Block, NDArray[np.float32]]]:
        """The blocks under the selection that gives the map the mean habitat score of `visits`."""
        scores, cells = self._scores, np.add(visits[:2], np.array(start)[:, None])
        used = float(np.average(values_at(scores, *cells), weights=visits.counts))

        @cache
        def excess(selection: float) -> float:
            blocks = self.blocks(selection, used)
            return sum(float(np.nansum(use * (scores[at] - used))) for at, use in blocks)

        selection = 0.0
        if any((np.abs(it - used) > 1e-6).any() for it in scores.values()) and excess(0.0) < 0:
            low, selection = 0.0, 2.0
            while selection < MOST_SELECTION and excess(selection) < 0:
                low, selection = selection, 2 * selection
            if excess(selection) > 0:
                selection = brentq(excess, low, selection, xtol=0.05)
        return self.blocks(selection, used)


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
