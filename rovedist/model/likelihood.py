"""The log-likelihood of a set of tracks, as units of work that can run anywhere.

A step's probability is `chosen / (baseline * background + remembered)`. Each animal is one unit,
which gives `chosen` and `remembered`. The background does not depend on the animal, so each region
of the map is one more unit. No unit needs another's result.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rovedist.model.atlas import Atlas, Maps
from rovedist.model.background import Background, background
from rovedist.model.grid import Block, Floats, Ints, Track, blocks_near
from rovedist.model.jit import kernel
from rovedist.model.memory import Mind
from rovedist.model.regions import split
from rovedist.model.remembered import Follower, Remembered
from rovedist.model.tables import BASELINE, TERMS, Geometry, Tables

Part = Background | Remembered


class Totals(NamedTuple):
    """By animal: the log-likelihood, its gradient, and the sum of the steps' squared gradients.

    The derivatives follow `slope_names`, and have no columns unless they were asked for.
    """

    logliks: Floats
    gradients: Floats
    information: Floats


class Layout:
    """How tracks are cut into units, and how the units' results add up. Needs no maps."""

    def __init__(self, tracks: Sequence[Track], geometry: Geometry):
        self.tracks, self.geometry = tracks, geometry
        starts = [np.stack([track.rows, track.cols])[:, track.scored] for track in tracks]
        (rows, cols), index = np.unique(np.hstack(starts), axis=1, return_inverse=True)
        self.regions = split(rows, cols, geometry.step_reach)
        in_regions = np.argsort(np.concatenate([region.positions for region in self.regions]))
        ends = np.cumsum([start.shape[1] for start in starts])
        self._cells = np.split(in_regions[index.ravel()], ends[:-1])
        self.units = len(self.regions) + len(tracks)

    def combine(self, parts: Sequence[Part], baseline: float) -> tuple[Totals, list[Floats]]:
        """The totals, and each animal's log-likelihoods by scored step, from all units in order."""
        regions, animals = parts[: len(self.regions)], parts[len(self.regions) :]
        shared = Background(*(np.concatenate(arrays) for arrays in zip(*regions, strict=True)))
        count = TERMS + len(self.geometry.terms) if shared.slopes.shape[1] else 0
        gradients, information = (
            np.zeros((len(animals), count)),
            np.zeros((len(animals), count, count)),
        )
        steps = [np.empty(len(cells)) for cells in self._cells]
        for i, animal in enumerate(animals):
            out = steps[i], gradients[i], information[i], np.empty(count)
            _combine(shared, self._cells[i], animal, math.log(baseline), *out)  # type: ignore[arg-type]
        return Totals(np.array([values.sum() for values in steps]), gradients, information), steps


@kernel
def _combine(
    shared: Background,
    cells: Ints,
    animal: Remembered,
    log_baseline: float,
    steps: Floats,
    gradient: Floats,
    information: Floats,
    slopes: Floats,
) -> None:
    for step in range(len(cells)):
        cell = cells[step]
        log_plain = log_baseline + shared.logs[cell]
        level = max(log_plain, animal.log_unit[step])
        plain, unit = math.exp(log_plain - level), math.exp(animal.log_unit[step] - level)
        # Memory only adds weight. Saying so keeps rounding from ever giving a NaN.
        whole = max(plain + unit * animal.share[step], plain, 1e-300)
        steps[step] = animal.log_chosen[step] - level - math.log(whole)
        for i in range(len(slopes)):
            slopes[i] = animal.chosen_slopes[step, i] - unit / whole * animal.share_slopes[step, i]
            if i < BASELINE or i >= TERMS:
                slopes[i] -= plain / whole * shared.slopes[cell, i if i < TERMS else i - TERMS + 2]
            elif i == BASELINE:
                slopes[i] -= plain / whole
            gradient[i] += slopes[i]
        for i in range(len(slopes)):
            for j in range(len(slopes)):
                information[i, j] += slopes[i] * slopes[j]


class _Animal:
    """A track in the form that the kernel takes."""

    def __init__(self, track: Track, reach: int):
        self.track, self._reach = track, reach
        self.cells = np.stack([track.rows, track.cols]).astype(np.int64)
        self.scored = np.where(track.scored, np.cumsum(track.scored) - 1, -1)

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_near(self.track.rows, self.track.cols, self._reach)


class Likelihood:
    """Computes units, reading from the atlas only the blocks that they need."""

    def __init__(self, layout: Layout, atlas: Atlas):
        self.layout, self._atlas = layout, atlas
        self._animals = [_Animal(track, layout.geometry.learning_reach) for track in layout.tracks]
        self._region_maps: dict[int, Maps] = {}
        # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each
        # evaluation's temporary arrays would fault all their pages in again.
        np.empty(31 * 2**20, np.uint8)

    def part(self, tables: Tables, unit: int) -> Part:
        regions = self.layout.regions
        if unit < len(regions):
            return background(self._maps_of(unit), tables, regions[unit])
        animal = unit - len(regions)
        return self.follower(tables, animal)[0].advance(len(self.layout.tracks[animal].rows))

    def follower(self, tables: Tables, animal: int) -> tuple[Follower, Mind]:
        """An animal at the start of its track, and its empty memory maps."""
        it = self._animals[animal]
        maps = self._atlas.require(it.blocks)
        mind = Mind(maps, it.blocks, len(tables.habitat.bands), tables.with_slopes)
        return Follower(maps, tables, mind, it.cells, it.scored), mind

    def evaluate(self, tables: Tables) -> tuple[Totals, list[Floats]]:
        parts = [self.part(tables, unit) for unit in range(self.layout.units)]
        return self.layout.combine(parts, tables.baseline)

    def _maps_of(self, region: int) -> Maps:
        """Only the region's own blocks, so that rounding does not depend on what else is in RAM."""
        if region not in self._region_maps:
            rows, cols, _ = self.layout.regions[region]
            blocks = blocks_near(rows, cols, self.layout.geometry.step_reach)
            self._region_maps[region] = self._atlas.only(blocks)
        return self._region_maps[region]
