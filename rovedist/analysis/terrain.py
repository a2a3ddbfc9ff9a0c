"""The landscape around a place: its habitat, and how near the end of the data each cell is."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft2, next_fast_len, rfft2

from rovedist.analysis.roaming import MARGIN
from rovedist.model.atlas import Atlas
from rovedist.model.grid import BLOCK, Block, Floats, Ints, Term
from rovedist.model.movement import movement
from rovedist.model.parameters import Parameters
from rovedist.model.tables import Geometry
from rovedist.study.landscape import Landscape
from rovedist.study.screening import blocks_of

DISTRICT = 32
"""Sites within a square of this many blocks share one copy of the landscape."""

BLOCKED = 0.05
"""At the end of the data, at least this share of the movement kernel falls on cells without any."""


def district_of(row: int, col: int) -> Block:
    return row // BLOCK // DISTRICT, col // BLOCK // DISTRICT


def term_values(terms: Sequence[Term], bands: NDArray[np.float32]) -> Floats:
    """From (band, ...) to (term, ...)."""
    values = [bands[term.band].astype(np.float64) ** term.power for term in terms]
    return np.reshape(values, (len(terms), *bands.shape[1:]))


def bands_at(atlas: Atlas, rows: Ints, cols: Ints) -> NDArray[np.float32]:
    """(band, cell), for cells that have data."""
    top, left, slots, values = atlas.require(blocks_of(rows, cols))
    return values[slots[rows // BLOCK - top, cols // BLOCK - left], :, rows % BLOCK, cols % BLOCK].T


def district_atlas(landscape: Landscape, district: Block) -> Atlas:
    """A map that is read as it is needed, as far as animals from a district can roam."""
    top, left = (DISTRICT * index - MARGIN for index in district)
    last = top + DISTRICT + 2 * MARGIN, left + DISTRICT + 2 * MARGIN
    return Atlas(landscape.read, len(landscape.bands), (top, left), last, 64)


class Terrain:
    """`atlas` holds what has been read of `landscape`. `estimates` give the score and kernel."""

    def __init__(
        self, landscape: Landscape, atlas: Atlas, geometry: Geometry, estimates: Parameters
    ) -> None:
        self.landscape = landscape
        self.atlas, self._geometry, self._estimates = atlas, geometry, estimates
        self._ends: dict[Block, NDArray[np.bool_]] = {}

    def _bands(self, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
        top, left, slots, values = self.atlas.require(blocks)
        found = {b: slots[b[0] - top, b[1] - left] for b in blocks if self.atlas.spans(b)}
        return {block: values[slot] for block, slot in found.items() if slot >= 0}

    def scores(self, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
        """log Q, NaN without data, for those of the blocks that have any data."""
        terms = self._geometry.terms
        coefficients = np.array([self._estimates.habitat.get(term.name, 0.0) for term in terms])
        scores = {}
        for block, bands in self._bands(blocks).items():
            score = np.tensordot(coefficients, term_values(terms, bands), 1)
            scores[block] = np.where(np.isnan(bands[0]), np.nan, score).astype(np.float32)
        return scores

    def at_end(self, rows: Ints, cols: Ints) -> bool:
        """Whether any of these cells is at the end of the data. A small hole is no end."""
        for block, members in blocks_of(rows, cols).items():
            if block not in self._ends:
                self._ends[block] = self._blocked(block) >= BLOCKED
            if self._ends[block][rows[members] % BLOCK, cols[members] % BLOCK].any():
                return True
        return False

    @cached_property
    def _kernel(self) -> Floats:
        """The chance of each step without habitat or memory, out to 99.9% of the steps."""
        p, geometry = self._estimates, self._geometry
        table = movement(p.step_rate, p.step_shape, geometry.max_step, geometry.cell, False)
        outside = table.mass_outside()
        radius = max(int(np.count_nonzero(outside > 1e-3 * outside[0])) - 1, 1)
        offsets = np.arange(-radius, radius + 1)
        return table.weights[np.abs(offsets)][:, table.middle + offsets] / outside[0]

    def _blocked(self, block: Block) -> Floats:
        """For each cell of a block, the share of the kernel that falls on cells without data."""
        radius = len(self._kernel) // 2
        around = -(-radius // BLOCK)
        side, top, left = 2 * around + 1, block[0] - around, block[1] - around
        empty = np.ones((side, BLOCK, side, BLOCK), bool)
        near = [(top + i, left + j) for i, j in np.ndindex(side, side)]
        for (i, j), bands in self._bands(near).items():
            empty[i - top, :, j - left] = np.isnan(bands[0])
        within = slice(around * BLOCK - radius, (around + 1) * BLOCK + radius)
        window = empty.reshape(side * BLOCK, -1)[within, within]
        if not window.any():
            return np.zeros((BLOCK, BLOCK))
        shape = (next_fast_len(len(window), real=True),) * 2
        spectrum = rfft2(window.astype(float), shape) * rfft2(self._kernel, shape)
        unwrapped = slice(2 * radius, 2 * radius + BLOCK)
        return irfft2(spectrum, shape)[unwrapped, unwrapped]
