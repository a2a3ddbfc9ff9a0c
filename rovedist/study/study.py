"""A study, prepared: everything that a fit needs, on one grid."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from rovedist.durations import format_duration
from rovedist.model.grid import Block, Floats, Grid, Track
from rovedist.model.spec import ModelSpec, Term

if TYPE_CHECKING:
    import pandas as pd

    from rovedist.study.inputs import Inputs


@dataclass(frozen=True)
class Band:
    """One map of the landscape. A categorical layer gives one band for each class but the first.

    The model sees `(value - center) / scale`. `low`, `high` and `spread` (a standard deviation)
    describe what the model sees, over the cells near the tracks. `unit` is that of the value,
    or empty if it is not known.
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


@dataclass(frozen=True)
class Optimiser:
    """The size of the swarm."""

    particles: int = 24
    generations: int = 10


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Tracks and habitat on one grid, with `interval` seconds between scheduled times.

    `blocks` holds each block of the grid's window that is within `max_step` or
    `max_learning_distance` of a fix, as (band, BLOCK, BLOCK) values on the model's scale. A cell
    that is off the map, or lacks data in any layer, is NaN in every band. There is at least one
    band. `sources` says how to read other blocks from the layers' files, and `data_summary` what
    became of each row of the track files; both are plain JSON values. `inputs` is what it was
    loaded from, which a stored study or a changed copy lacks.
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

    def as_given(self) -> "Study":
        """Without the burn-in that a fit has chosen."""
        return self.with_burn_in([0] * len(self.tracks)) if self.model.choose_burn_in else self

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
