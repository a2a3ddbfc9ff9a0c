"""Fixes that the model cannot score: off the map, on cells without data, or a step too far."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, DAY, Block, Floats, Grid, Ints, blocks_of
from rovedist.study.layers.landscape import BATCH
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.source import Source
from rovedist.study.placement import Layers
from rovedist.study.projection import crs_name
from rovedist.study.tracks.fixes import KEPT, Fixes
from rovedist.study.tracks.schedule import Schedule

FARTHEST = 2**30
"""Cells from the lattice's corner beyond which a fix is on no map."""

STRAY = 100_000.0
"""Metres from all of an animal's steps beyond which a lone fix is not the animal's."""


class Screen:
    """Drops the fixes that the study file allows to be dropped, and stops at any other.

    `rows` and `cols` are the cells of all the fixes, on the lattice of `grid`.
    """

    def __init__(self, fixes: Fixes, grid: Grid, allowed: Sequence[str]) -> None:
        self.fixes, self.grid, self.allowed = fixes, grid, allowed
        self.problems: dict[str, list[str]] = {}
        distance = np.maximum(np.abs(fixes.x - grid.left), np.abs(fixes.y - grid.top))
        self.placed = distance < FARTHEST * grid.cell
        self.rows, self.cols = grid.cells(
            np.where(self.placed, fixes.x, grid.left), np.where(self.placed, fixes.y, grid.top)
        )

    def off_map(self, layers: Layers, tracks_crs: str | None) -> None:
        """Find the fixes that some raster does not cover."""
        self._reject(np.flatnonzero(self.fixes.kept & ~self.placed), "off_map", "on no map")
        for name, layer in layers.items():
            kept = np.flatnonzero(self.fixes.kept)
            held = layer.holds(*self.grid.centres(self.rows[kept], self.cols[kept]), self.grid.crs)
            if len(kept) and not held.any():
                raise InputError(
                    f"No fix lies on layer {name}; the first is {self.fixes.where(kept[0])}. The "
                    f"tracks were read as {crs_name(tracks_crs)} and the layer as "
                    f"{crs_name(layer.crs)}. Check tracks.crs, and that x and y are not swapped."
                )
            self._reject(kept[~held], "off_map", f"off the map of layer {name}")

    def no_data(self, transforms: Sequence[LayerTransform]) -> None:
        """Find the fixes on cells that some layer has no data for."""
        for layer_transform in transforms:
            kept = np.flatnonzero(self.fixes.kept)
            empty = ~self._at_fixes(kept, partial(layer_transform.has_data, self.grid)).astype(bool)
            self._reject(
                kept[empty], "no_data", f"where layer {layer_transform.source.layer} has no data"
            )

    def no_covariate(self, name: str, ends: Ints) -> None:
        """Find those of the fixes at which a step `ends` that lack this covariate."""
        empty = ends[np.isnan(self.fixes.covariates[name][ends])]
        self._reject(empty, "no_covariate", f"without a value of the covariate {name}")

    def span(self, source: Source, ends: Ints) -> list[int]:
        """The first and last map of a dated layer that the steps which end at these fixes need."""
        fixes, dates = self.fixes, source.dates
        if fixes.time is None:
            raise InputError(f"layers.{source.layer} is dated, and {fixes.files[0]} has no times.")
        tolerance = source.nearby
        times = fixes.time[ends]
        used = source.maps_at(times)
        start, end = source.periods[used].T
        gaps = np.where((start <= times) & (times <= end), 0, np.abs(dates[used] - times))
        if (far := np.flatnonzero(gaps > tolerance)).size:
            day = np.datetime64(int(fixes.time[ends[far[0]]]), "s").astype("datetime64[D]")
            raise InputError(
                f"layers.{source.layer} has no map near {day}, the date of "
                f"{fixes.where(ends[far[0]])}: the nearest is of "
                f"{source.maps[used[far[0]]]['date'][:10]}. {len(far):,} steps are over "
                f"{tolerance / DAY:.3g} days from any. Add the maps, cut the tracks with "
                "tracks.start and tracks.end, or give the layer tolerance = "
                f'"{math.ceil(gaps.max() / DAY)}d".'
            )
        return [int(used.min()), int(used.max())]

    def values(self, layer_transform: LayerTransform, indices: Ints) -> Floats:
        """The layer at these fixes."""

        def read(blocks: Sequence[Block], _: object) -> list[Floats]:
            found = layer_transform.read(self.grid, blocks)
            return [found[block] for block in blocks]

        return self._at_fixes(indices, read)

    def _at_fixes(
        self, indices: Ints, read: Callable[[Sequence[Block], NDArray[np.bool_]], Any]
    ) -> Floats:
        """A value for each fix. `read` is given blocks and the cells of theirs that hold a fix, and
        returns (block, row, column) values."""
        members = blocks_of(self.rows[indices], self.cols[indices])
        rows, cols = self.rows[indices] % BLOCK, self.cols[indices] % BLOCK
        blocks, values = list(members), np.empty(len(indices))
        for start in range(0, len(blocks), BATCH):
            batch = blocks[start : start + BATCH]
            inside = np.concatenate([members[block] for block in batch])
            places = np.repeat(range(len(batch)), [len(members[block]) for block in batch])
            wanted = np.zeros((len(batch), BLOCK, BLOCK), bool)
            wanted[places, rows[inside], cols[inside]] = True
            values[inside] = np.asarray(read(batch, wanted))[places, rows[inside], cols[inside]]
        return values

    def lengths(self, starts: Ints, ends: Ints) -> Floats:
        """Metres between cell centres, which is how the model measures a step."""
        down, across = self.rows[ends] - self.rows[starts], self.cols[ends] - self.cols[starts]
        return np.hypot(down * self.grid.cell, across * self.grid.cell)

    def long_steps(self, schedules: Sequence[Schedule], max_step: float) -> None:
        """A step that is too long loses its end, or its start if only the end leads anywhere."""
        stray: list[int] = []
        longest = 0.0
        for schedule in schedules:
            starts, ends = schedule.kept(self.fixes).steps()
            lengths = self.lengths(starts, ends)
            long: NDArray[np.bool_] = lengths > max_step
            if not long.any():
                continue
            longest = max(longest, lengths.max())
            linked = {*starts[~long].tolist(), *ends[~long].tolist()}
            for start, end in zip(starts[long].tolist(), ends[long].tolist(), strict=True):
                if not stray or stray[-1] != start:
                    stray.append(start if end in linked and start not in linked else end)
        self._reject(
            np.array(stray, dtype=np.int64),
            "beyond_max_step",
            f"more than model.max_step = {max_step:g} m from the adjacent fix (the longest "
            f"step is {longest:,.0f} m)",
        )

    def strays(self, schedules: Sequence[Schedule], reach: float) -> None:
        """Drop lone fixes that are far from all the animal's steps, such as one from the factory.

        Beyond `reach` metres, what is learnt at a fix cannot enter the probability of a step.
        """
        far = max(STRAY, reach) / self.grid.cell
        for schedule in schedules:
            kept = schedule.kept(self.fixes)
            in_step = np.isin(kept.rows, np.concatenate(kept.steps()))
            linked, lone = kept.rows[in_step], kept.rows[~in_step]
            if len(lone) and len(linked):
                tree = KDTree(np.column_stack([self.rows[linked], self.cols[linked]]))
                distances, _ = tree.query(np.column_stack([self.rows[lone], self.cols[lone]]))
                self.fixes.drop(lone[distances > far], "stray")

    def _reject(self, indices: Ints, reason: str, what: str) -> None:
        indices = indices[self.fixes.reason[indices] == KEPT]
        self.fixes.drop(indices, reason)
        if len(indices) and reason not in self.allowed:
            animals = [self.fixes.animals[each] for each in np.unique(self.fixes.animal[indices])]
            who = ", ".join(animals[:10]) + (", ..." if len(animals) > 10 else "")
            count = "1 fix is" if len(indices) == 1 else f"{len(indices):,} fixes (of {who}) are"
            first = "" if len(indices) == 1 else "first at "
            line = f"{count} {what}: {first}{self.fixes.where(indices.min())}."
            self.problems.setdefault(reason, []).append(line)

    def stop_at_problems(self) -> None:
        if self.problems:
            reasons = ", ".join(f'"{reason}"' for reason in (*self.allowed, *self.problems))
            lines = [line for each in self.problems.values() for line in each]
            raise InputError(
                "\n".join(lines) + "\nMend the cause or, to leave such fixes out, put this line "
                f"under [tracks] in the study file:\n  drop = [{reasons}]"
            )
