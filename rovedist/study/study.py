"""A study, prepared: everything that a fit needs, on one grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Block, Grid, Term, Track
from rovedist.model.settings import Settings


@dataclass(frozen=True)
class Band:
    """One map of the landscape. A categorical layer gives one band for each class but the first.

    The model sees `(value - center) / scale`. `low`, `high` and `spread` (a standard deviation)
    describe what the model sees, over the cells near the tracks.
    """

    name: str
    layer: str
    kind: Literal["continuous", "indicator"]
    center: float
    scale: float
    low: float
    high: float
    spread: float


@dataclass(frozen=True, eq=False)
class Study:
    """Tracks and habitat on one grid, with `interval` seconds between scheduled times.

    `blocks` holds each block of the grid's window that is within `max_step` or
    `max_learning_distance` of a fix, as (band, BLOCK, BLOCK) values on the model's scale. A cell
    that is off the map, or lacks data in any layer, is NaN in every band. There is at least one
    band. `sources` says how to read other blocks from the layers' files, and `account` what
    became of each row of the track files; both are plain JSON values.
    """

    grid: Grid
    interval: float
    tracks: tuple[Track, ...]
    bands: tuple[Band, ...]
    terms: tuple[Term, ...]
    settings: Settings
    blocks: Mapping[Block, NDArray[np.float32]]
    sources: Mapping[str, Any]
    account: Mapping[str, Any]
