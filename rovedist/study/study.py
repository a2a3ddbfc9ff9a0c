"""A study, prepared: everything that a fit needs, on one grid."""

import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from rovedist.durations import format_duration
from rovedist.model.conditions import Maps
from rovedist.model.grid import Block, Floats, Grid, Ints, Track
from rovedist.model.parameters import PAPER_MEMORIES, STATE, agree
from rovedist.model.spec import ModelSpec, Term
from rovedist.study.optimiser import Optimiser

if TYPE_CHECKING:
    import pandas as pd

    from rovedist.study.inputs import Inputs


@dataclass(frozen=True)
class Band:
    """One map of the landscape. A categorical layer gives one band for each class but the first.

    The model sees `(value - center) / scale`. `low`, `high` and `spread` (a standard deviation)
    describe what the model sees, over the cells near the tracks. `unit` is that of the value,
    or empty if it is not known. With `knots`, the model sees the natural cubic spline of the value
    that has these `heights` there. Such bands follow their layer's own, and make its smooth term.
    """

    name: str
    layer: str
    kind: Literal["continuous", "indicator"]
    center: float
    scale: float
    low: float
    high: float
    spread: float
    unit: str = ""
    knots: list[float] = field(default_factory=list)
    heights: list[float] = field(default_factory=list)

    def transformed(self, values: Floats) -> Floats:
        if not self.knots:
            return (values - self.center) / self.scale
        from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

        spline = CubicSpline(self.knots, self.heights, bc_type="natural")
        inside = values.clip(self.knots[0], self.knots[-1])
        slopes = spline([self.knots[0], self.knots[-1]], 1)
        return spline(inside) + (values - inside) * np.where(values < inside, *slopes)

    def scaled(self, values: NDArray[Any]) -> NDArray[np.float32]:
        return self.transformed(values.astype(float)).astype(np.float32)


@dataclass(frozen=True)
class Period:
    """From one day of each year to another, both included, as in "12-15", in a time zone."""

    first: str
    last: str
    zone: str = "UTC"


@dataclass(frozen=True, eq=False)
class Series:
    """The maps of a dated band that the tracks span, from its map number `first` on.

    Each has the study's blocks, as (BLOCK, BLOCK) values on the model's scale. `means` has the mean
    near the tracks of every map of the layer, which for one outside the span is that of its season.
    """

    first: int
    maps: Sequence["LazyBlocks"]
    means: Sequence[float]

    def read(self, index: int, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
        """Those of the blocks that it holds."""
        if not 0 <= index - self.first < len(self.maps):
            return {}
        own = self.maps[index - self.first]
        return own.read([block for block in blocks if block in own])


def stacked(
    bands: Sequence[Mapping[Block, NDArray[np.float32]]],
) -> dict[Block, NDArray[np.float32]]:
    """(band, BLOCK, BLOCK) values of the blocks that all the bands have."""
    return {b: np.stack([it[b] for it in bands]) for b in bands[0] if all(b in it for it in bands)}


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Tracks and habitat on one grid, with `interval` seconds between scheduled times.

    `blocks` holds each block of the grid's window that is within `max_step` or
    `max_learning_distance` of a fix, as (band, BLOCK, BLOCK) values on the model's scale. A cell
    that is off the map, or lacks data in any layer, is NaN in every band. There is at least one
    band. `sources` says how to read other blocks from the layers' files, and `data_summary` what
    became of each row of the track files; both are plain JSON values. `inputs` is what it was
    loaded from, which a stored study or a changed copy lacks.

    A dated band is its mean over the dates in `blocks`, and has its maps in `series`. `covariates`
    has each one's `center` and `scale`, as a Band has.
    """

    grid: Grid
    interval: float
    tracks: tuple[Track, ...]
    bands: tuple[Band, ...]
    model: ModelSpec
    optimiser: Optimiser
    blocks: Mapping[Block, NDArray[np.float32]]
    sources: Mapping[str, Any]
    data_summary: Mapping[str, Any]
    series: tuple[Series, ...] = ()
    periods: Mapping[str, Period] = field(default_factory=dict)
    covariates: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    inputs: "Inputs | None" = field(default=None, init=False)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.model.terms

    @property
    def input_files(self) -> list[Path]:
        return self.inputs.files() if self.inputs else []

    @property
    def n_steps(self) -> int:
        return int(self.steps_by_animal.sum())

    @property
    def steps_by_animal(self) -> Floats:
        return np.array([track.scored.sum() for track in self.tracks], float)

    @cached_property
    def steps_by_stratum(self) -> Ints:
        """(animal, stratum) scored steps, all of which count as being in the first state."""
        strata = (self.model.strata_of(t.conditions, len(t.rows))[t.scored] for t in self.tracks)
        return np.array([np.bincount(it, minlength=len(self.model.strata)) for it in strata])

    def steps_at(self, levels: Mapping[str, str]) -> Ints:
        """Each animal's scored steps at these levels, in either state."""
        seen = {factor: level for factor, level in levels.items() if factor != STATE}
        return self.steps_by_stratum[:, [agree(seen, it) for it in self.model.strata]].sum(axis=1)

    def own_band(self, band: int) -> int:
        """The band of the layer itself for one of a smooth term, and otherwise the same band."""
        return self.own_band(band - 1) if self.bands[band].knots else band

    def covariate(self, name: str) -> Floats:
        """Its value at each scored step, on the model's scale."""
        return np.concatenate([t.conditions.covariates[name][t.scored] for t in self.tracks])

    @property
    def fix_rate(self) -> float:
        """The share of scheduled times that have a fix, outside long gaps."""
        bursts = (burst for track in self.tracks for burst in track.bursts(self.interval))
        fixes = sum(int(track.observed.sum()) for track in self.tracks)
        return fixes / sum(last - first + 1 for first, last in bursts)

    @property
    def fixes(self) -> "pd.DataFrame":
        """The regularised fixes, in the grid's system: `animal`, `time` (UTC), `x`, `y` and `fix`.

        `fix` counts an animal's scheduled times from 1, so consecutive numbers make a step.
        """
        import pandas as pd  # which workers and `status` then go without

        parts = []
        for track in self.tracks:
            at, places = np.flatnonzero(track.observed), self.positions(track)[track.observed]
            times = (
                np.full(len(at), "NaT", "datetime64[s]") if track.times is None else track.times[at]
            )
            columns = {"time": pd.to_datetime(times, utc=True), "x": places.real, "y": places.imag}
            parts.append(pd.DataFrame({"animal": track.animal, **columns, "fix": at + 1}))
        return pd.concat(parts, ignore_index=True)

    def with_burn_in(self, intervals: Sequence[int]) -> "Study":
        tracks = zip(self.tracks, intervals, strict=True)
        return replace(
            self, tracks=tuple(t.with_burn_in(count, self.interval) for t, count in tracks)
        )

    def with_memories(self, memories: Sequence[str]) -> "Study":
        if tuple(memories) == self.model.memories:
            return self
        return replace(self, model=replace(self.model, memories=tuple(memories)))

    def loaded_from(self, inputs: "Inputs") -> "Study":
        """A copy that has these `inputs`. Any further copy lacks them, since it may differ."""
        study = replace(self)
        object.__setattr__(study, "inputs", inputs)
        return study

    def with_series(self, series: Sequence[Series]) -> "Study":
        """With the same maps under other numbers, as when an earlier one has been added."""
        shifts = [new.first - old.first for new, old in zip(series, self.series, strict=True)]

        def renumbered(track: Track) -> Track:
            maps = [own + it for own, it in zip(track.conditions.maps, shifts, strict=True)]
            return replace(track, conditions=replace(track.conditions, maps=maps))

        tracks = tuple(map(renumbered, self.tracks)) if any(shifts) else self.tracks
        return replace(self, tracks=tracks, series=tuple(series))

    def without_blocks(self, dropped: Collection[Block]) -> "Study":
        """Without the values of these blocks, which must then be read from the layers' files."""
        kept = [block for block in self.blocks if block not in dropped]
        series = (
            replace(it, maps=[LazyBlocks(kept, one.read) for one in it.maps]) for it in self.series
        )
        return replace(self, blocks=LazyBlocks(kept, self.read_blocks), series=tuple(series))

    def as_given(self) -> "Study":
        """Without the burn-in and the memories that a fit has chosen."""
        study = self.with_burn_in([0] * len(self.tracks)) if self.model.choose_burn_in else self
        return study.with_memories(PAPER_MEMORIES) if self.model.lasting_is_chosen else study

    def positions(self, track: Track) -> NDArray[np.complex128]:
        """x + iy at each scheduled time: the fix's own if that is known, else its cell's centre."""
        if track.positions is not None:
            return track.positions
        x, y = self.grid.centres(track.rows, track.cols)
        return x + 1j * y

    def read_blocks(self, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
        """Those of the blocks that the study holds."""
        held = [block for block in blocks if block in self.blocks]
        if isinstance(self.blocks, LazyBlocks):
            return self.blocks.read(held)
        return {block: self.blocks[block] for block in held}

    def read_dated(self, maps: Maps, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
        return stacked(
            [it.read(index, blocks) for it, index in zip(self.series, maps, strict=True)]
        )

    def __repr__(self) -> str:
        terms = textwrap.shorten(", ".join(term.name for term in self.terms), 200) or "none"
        return (
            f"<Study: {len(self.tracks)} animals, {self.n_steps:,} steps of "
            f"{format_duration(self.interval)}, cells of {self.grid.cell:g} m; habitat: {terms}>"
        )


class LazyBlocks(Mapping[Block, NDArray[np.float32]]):
    """Blocks that are read only when they are asked for, which is quicker many at a time."""

    def __init__(
        self,
        blocks: Iterable[Block],
        read: Callable[[Sequence[Block]], dict[Block, NDArray[np.float32]]],
    ):
        self._blocks, self.read = dict.fromkeys(blocks), read

    def __getitem__(self, block: Block) -> NDArray[np.float32]:
        if block not in self:
            raise KeyError(block)
        return self.read([block])[block]

    def __contains__(self, block: object) -> bool:
        return block in self._blocks

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def __len__(self) -> int:
        return len(self._blocks)
