"""The shape of `Study.account`, and how it is counted."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TypedDict

import numpy as np

from rovedist.model.grid import BLOCK, Floats, Track
from rovedist.study.fixes import KEPT, NOBODY, REASONS, Fixes
from rovedist.study.study import Study

LONG_GAP = 30 * 86400


class AnimalAccount(TypedDict):
    """`animal` is None for rows that belong to none. `scheduled` counts the times of its track,
    and `fix_rate` the share of them with a fix. `first` and `last` are UTC; None without times."""

    animal: str | None
    rows: int
    fixes: int
    steps: int
    dropped: dict[str, int]
    scheduled: int
    fix_rate: float | None
    first: str | None
    last: str | None


class FileAccount(TypedDict):
    """A track file, and the names of the columns that were read, by role."""

    name: str
    columns: dict[str, str]


class Account(TypedDict):
    """What became of each row. It holds no coordinates.

    `animals` counts those that are fitted, and `steps` those that are scored. `fixes` and the
    values of `dropped` add up to `rows`; `fixes.REASONS` has the words for its keys. Durations
    are seconds and distances metres. `layers` says
    how each layer was made, and `notes` what was assumed or deserves a look, as sentences.
    """

    animals: int
    rows: int
    fixes: int
    steps: int
    dropped: dict[str, int]
    by_animal: list[AnimalAccount]
    files: list[FileAccount]
    interval: float
    tolerance: float | None
    burn_in: float
    crs: str
    cell: float
    max_step: float
    max_learning_distance: float
    step_length: dict[str, float]
    layers: dict[str, str]
    terms: list[str]
    notes: list[str]


def _dropped(counts: Sequence[int]) -> dict[str, int]:
    return {reason: count for reason, count in zip(REASONS, counts, strict=True) if count}


def _stamp(track: Track | None, index: int) -> str | None:
    if track is None or track.times is None:
        return None
    return datetime.fromtimestamp(track.times[index].astype(int), UTC).strftime("%Y-%m-%d %H:%M")


def count_rows(fixes: Fixes, tracks: Sequence[Track]) -> tuple[list[AnimalAccount], dict[str, int]]:
    """Each animal's account, and the dropped rows of all."""
    counts = np.zeros((len(fixes.animals) + 1, len(REASONS) + 1), dtype=np.int64)
    np.add.at(counts, (fixes.animal, fixes.reason), 1)
    fitted = {track.animal: track for track in tracks}
    animals: list[AnimalAccount] = []
    for index, name in [*enumerate(fixes.animals), (NOBODY, None)]:
        track = None if name is None else fitted.get(name)
        if counts[index].any():
            animals.append(
                {
                    "animal": name,
                    "rows": int(counts[index].sum()),
                    "fixes": int(counts[index, KEPT]),
                    "steps": int(track.scored.sum()) if track else 0,
                    "dropped": _dropped(counts[index, :KEPT].tolist()),
                    "scheduled": len(track.rows) if track else 0,
                    "fix_rate": float(track.observed.mean()) if track else None,
                    "first": _stamp(track, 0),
                    "last": _stamp(track, -1),
                }
            )
    return animals, _dropped(counts[:, :KEPT].sum(axis=0).tolist())


def step_lengths(study: Study) -> Floats:
    """Metres, for the steps that are scored."""
    lengths = [np.hypot(np.diff(t.rows), np.diff(t.cols))[t.scored[:-1]] for t in study.tracks]
    return np.concatenate(lengths) * study.grid.cell


def advice(study: Study) -> list[str]:
    """What is legal in this study but likely to be a mistake."""
    notes = []
    if (still := np.mean(step_lengths(study) == 0)) > 0.4:
        notes.append(
            f"{still:.0%} of the steps stay in their cell. A finer cell or a longer interval "
            "would say more about movement."
        )
    visits = np.zeros(len(study.bands))
    for track in study.tracks:
        gap = np.diff(np.flatnonzero(track.observed)).max() * study.interval
        if gap > max(LONG_GAP, 30 * study.interval):
            notes.append(
                f"Animal {track.animal} has a gap of {gap / 86400:,.0f} days. If the fixes on one "
                "side are from before or after it wore the collar, set tracks.deployments."
            )
        ends = np.flatnonzero(track.scored) + 1
        for row, col in set(zip(track.rows[ends].tolist(), track.cols[ends].tolist(), strict=True)):
            visits += study.blocks[row // BLOCK, col // BLOCK][:, row % BLOCK, col % BLOCK] != 0
    for term in study.terms:
        if study.bands[term.band].kind == "indicator" and not visits[term.band]:
            notes.append(
                f"No step ends in {term.name}, so its coefficient has no lower limit. Consider "
                "merging it with a similar class."
            )
    return notes
