"""Every row of the track files, and what has become of it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Floats, Ints
from rovedist.study.study_file import Keepable

REASONS = {
    "no_coordinates": "no coordinates",
    "flagged_outlier": "flagged as an outlier",
    "not_gps": "from another sensor than GPS",
    "predeployment": "marked as before deployment",
    "invalid_fix": "marked as invalid",
    "2d_fix": "2D fix",
    "filtered": "rejected by tracks.filter",
    "no_time": "no time",
    "ambiguous_time": "in the hour that repeats when clocks go back",
    "outside_deployment": "outside the deployments",
    "no_animal": "no animal",
    "excluded": "animal excluded",
    "outside_period": "before start or after end",
    "placeholder": "placeholder for a failed fix",
    "repeat": "repeat of another fix",
    "conflicting": "same time as a fix elsewhere",
    "too_fast": "faster than max_speed",
    "stationary": "collar lay still",
    "spike": "impossible jump",
    "off_schedule": "between scheduled times",
    "off_map": "off the map",
    "no_data": "on a cell without data",
    "no_covariate": "lacks a covariate",
    "beyond_max_step": "beyond max_step",
    "stray": "in no step, and over 100 km from any",
    "no_steps": "animal has no step to score",
}
"""Why a row is dropped, in the order of the tests; a row counts under the first that it fails."""

KEPT = -1
NOBODY = -1


def name_key(name: str) -> str:
    """What the spellings of one animal's or collar's name share: Rosa and ROSA, 7 and 7.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFKC", name).casefold()).rstrip(".")


def matching_keys(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """For each name's key, the key of the known name that it stands for, if there is one.

    A spreadsheet drops the zeros from the front of a number, so 7 stands for 007 and the reverse,
    unless either side has several such spellings.
    """
    own, others = set(map(name_key, names)), set(map(name_key, known))
    numbers: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, keys in enumerate((own, others)):
        for key in filter(str.isdecimal, keys):
            numbers[key.lstrip("0")][side].append(key)
    unique = {one[0]: other[0] for one, other in numbers.values() if len(one) == len(other) == 1}
    return unique | {key: key for key in own & others}


@dataclass(eq=False)
class Fixes:
    """The rows of all track files, as arrays. `file` and `animal` index `files` and `animals`.

    `time` is seconds since 1970 in UTC, or None for tracks without times. `x` and `y` are NaN
    for a missed fix. `crs` is their system if the columns are named as degrees, or if a file names
    it, which `names_crs` says. `columns` holds each file's column names by role, and `notes` what
    the user should know of the reading.
    """

    files: list[str]
    animals: list[str]
    file: Ints
    row: Ints
    animal: Ints
    time: Floats | None
    x: Floats
    y: Floats
    crs: str | None
    columns: list[dict[str, str]]
    notes: list[str]
    covariates: dict[str, Floats] = field(default_factory=dict)
    names_crs: bool = False
    reason: NDArray[np.int8] = field(init=False)

    def __post_init__(self) -> None:
        self.reason = np.full(len(self.row), KEPT, dtype=np.int8)

    @property
    def kept(self) -> NDArray[np.bool_]:
        return self.reason == KEPT

    def drop(self, rows: NDArray, reason: str) -> None:
        """Drop those of `rows`, a mask or indices, that are still kept."""
        before = self.reason[rows]
        self.reason[rows] = np.where(before == KEPT, list(REASONS).index(reason), before)

    def reasons(self) -> str:
        """How many rows were dropped and why, for a message."""
        counts = np.bincount(self.reason[~self.kept], minlength=len(REASONS))
        found = [(why, n) for why, n in zip(REASONS, counts, strict=True) if n]
        text = "; ".join(f"{n:,} {REASONS[why]}" for why, n in found)
        if optional := [f'"{why}"' for why, _ in found if why in get_args(Keepable)]:
            text += f"; keep = [{', '.join(optional)}] under [tracks] keeps those"
        return text

    def refuse_if_none(self) -> None:
        if not self.kept.any():
            why = self.reasons() or "there are no rows"
            raise InputError(f"{self.files[0]}: no fix is left ({why})")

    def dropped_as(self, *reasons: str) -> NDArray[np.bool_]:
        return np.isin(self.reason, [list(REASONS).index(reason) for reason in reasons])

    def by_animal(self, among: NDArray[np.bool_]) -> Iterator[Ints]:
        """Each animal's indices among these rows, by time, or in file order if there is none."""
        rows = np.flatnonzero(among & (self.animal != NOBODY))
        rows = rows[np.argsort(self.animal[rows], kind="stable")]
        for own in filter(len, np.split(rows, np.flatnonzero(np.diff(self.animal[rows])) + 1)):
            if self.time is None or np.all(np.diff(self.time[own]) > 0):
                yield own
            else:
                yield own[np.lexsort((self.y[own], self.x[own], self.time[own]))]

    def where(self, index: int) -> str:
        """The file, row and animal, for a message."""
        place = f"{self.files[self.file[index]]}, row {self.row[index]}"
        animal = self.animal[index]
        return place if animal == NOBODY else f"{place} (animal {self.animals[animal]})"
