"""The shape of `Study.data_summary`, and how it is counted."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypedDict

import numpy as np

from rovedist.model.grid import BLOCK, Floats, Track, blocks_of
from rovedist.study.calendar import DAILY_WAVES
from rovedist.study.layers.landscape import layer_transforms
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.raster import open_map
from rovedist.study.layers.source import Footprint
from rovedist.study.layers.vector_keys import OUTSIDE
from rovedist.study.projection import crs_name
from rovedist.study.study import Study
from rovedist.study.tracks.coverage import Stretch, usual_gap, without_steps
from rovedist.study.tracks.fixes import KEPT, NOBODY, REASONS, Fixes
from rovedist.study.tracks.schedule import Schedule

LONG_GAP = 30 * 86400
"""Seconds."""

FAR = 20_000
"""Metres from the tracks beyond which a layer's nearest feature is pointed out."""

NO_POSITION = ("no_coordinates", "placeholder", "not_gps", "invalid_fix")
"""The reasons for which a row is a fix that the collar missed, and not one that was dropped."""


class AnimalSummary(TypedDict):
    """What became of one animal's rows. `animal` is None for rows that belong to none.

    `scheduled` counts the times of its track, and `fix_rate` is the share of them with a fix. Of
    the others, the collar has no position for those `missed`, and the fix was dropped for those
    `rejected`. `first` and `last` are UTC; None without times. `gaps` counts the runs of times
    without a fix, and `longest_gap` is seconds from fix to fix.
    """

    animal: str | None
    rows: int
    fixes: int
    steps: int
    dropped: dict[str, int]
    scheduled: int
    fix_rate: float | None
    missed: int
    rejected: int
    first: str | None
    last: str | None
    gaps: int
    longest_gap: float


class StretchSummary(TypedDict):
    """Fixes of one animal in a row, from `first` to `last` in UTC."""

    animal: str
    first: str
    last: str
    fixes: int
    usual_gap: float


class FileSummary(TypedDict):
    """A track file, and the names of the columns that were read, by role."""

    name: str
    columns: dict[str, str]


class DataSummary(TypedDict):
    """What became of each row. It holds no coordinates.

    `animals` counts those that are fitted, and `steps` those that are scored. `fixes` and the
    values of `dropped` add up to `rows`; `fixes.REASONS` has the words for its keys. Durations
    are seconds and distances metres. `layers` says
    how each layer was made, `reference_classes` what each categorical layer's terms are compared
    with, and `notes` what was assumed or deserves a look, as sentences. `first`, `last`,
    `fix_rate`, `missed`, `rejected`, `gaps` and `longest_gap` are over all the fitted animals.
    `without_steps` has the stretches whose fixes do not suit the interval, and `stationary` those
    of a still collar. `levels` has the animals and steps at each, and
    `covariates` each one's center and scale.
    """

    animals: int
    rows: int
    fixes: int
    steps: int
    dropped: dict[str, int]
    first: str | None
    last: str | None
    fix_rate: float
    missed: int
    rejected: int
    gaps: int
    longest_gap: float
    without_steps: list[StretchSummary]
    stationary: list[StretchSummary]
    by_animal: list[AnimalSummary]
    files: list[FileSummary]
    interval: float
    tolerance: float | None
    burn_in: float
    crs: str
    tracks_crs: str
    cell: float
    max_step: float
    max_learning_distance: float
    step_length: dict[str, float]
    layers: dict[str, str]
    reference_classes: dict[str, str]
    terms: list[str]
    levels: dict[str, list[int]]
    covariates: dict[str, list[float]]
    notes: list[str]


def _dropped(counts: Sequence[int]) -> dict[str, int]:
    return {reason: count for reason, count in zip(REASONS, counts, strict=True) if count}


def _stamp(track: Track | None, index: int) -> str | None:
    if track is None or track.times is None:
        return None
    return _moment(track.times[index].astype(int))


def _moment(seconds: float) -> str:
    return (datetime(1970, 1, 1) + timedelta(seconds=float(seconds))).strftime("%Y-%m-%d %H:%M")


def _stretch(animal: str, it: Stretch) -> StretchSummary:
    first, last = _moment(it.first), _moment(it.last)
    return {"animal": animal, "first": first, "last": last, "fixes": it.fixes, "usual_gap": it.gap}


def stretches_without_steps(
    fixes: Fixes, schedules: Sequence[Schedule], interval: float
) -> list[StretchSummary]:
    """The stretches whose fixes do not suit the interval, before any is dropped for its place."""
    if fixes.time is None:
        return []
    in_step = np.zeros(len(fixes.row), dtype=bool)
    for schedule in schedules:
        in_step[np.concatenate(schedule.steps())] = True
    return [
        _stretch(fixes.animals[fixes.animal[rows[0]]], stretch)
        for rows in fixes.by_animal(fixes.kept | fixes.dropped_as("off_schedule"))
        for stretch in without_steps(fixes.time[rows], in_step[rows], interval)
    ]


def _stationary(fixes: Fixes) -> list[StretchSummary]:
    still, found = fixes.dropped_as("stationary"), []
    if fixes.time is None or not still.any():
        return []
    for rows in fixes.by_animal(still | fixes.kept | fixes.dropped_as("off_schedule", "no_steps")):
        for run in np.split(rows, np.flatnonzero(np.diff(still[rows])) + 1):
            if still[run[0]] and len(times := fixes.time[run]) > 1:
                stretch = Stretch(times[0], times[-1], len(run), usual_gap(np.diff(times)))
                found.append(_stretch(fixes.animals[fixes.animal[run[0]]], stretch))
    return found


def _rejected(
    fixes: Fixes, study: Study, schedules: Sequence[Schedule], tolerance: float
) -> dict[str, int]:
    """By animal, the scheduled times that lack a fix although the collar had a position then."""
    dropped = ~fixes.kept & ~fixes.dropped_as(*NO_POSITION) & ~np.isnan(fixes.x)
    by_animal = {fixes.animals[fixes.animal[it[0]]]: it for it in fixes.by_animal(dropped)}
    found = {}
    for track, schedule in zip(study.tracks, schedules, strict=True):
        if fixes.time is None or track.times is None:
            found[track.animal] = int(dropped[schedule.rows].sum())
        elif track.animal in by_animal:
            times = np.sort(fixes.time[by_animal[track.animal]])
            empty = track.times[~track.observed].astype(float)
            first = np.searchsorted(times, empty - tolerance)
            after = np.searchsorted(times, empty + tolerance, side="right")
            found[track.animal] = int(np.count_nonzero(after > first))
    return found


def _count_rows(
    fixes: Fixes, study: Study, rejections: Mapping[str, int]
) -> tuple[list[AnimalSummary], dict[str, int]]:
    """Each animal's summary, and the dropped rows of all."""
    counts = np.zeros((len(fixes.animals) + 1, len(REASONS) + 1), dtype=np.int64)
    np.add.at(counts, (fixes.animal, fixes.reason), 1)
    fitted = {track.animal: track for track in study.tracks}
    animals: list[AnimalSummary] = []
    for index, name in [*enumerate(fixes.animals), (NOBODY, None)]:
        track = None if name is None else fitted.get(name)
        spans = np.diff(np.flatnonzero(track.observed)) if track else np.empty(0)
        gaps = spans[spans > 1] * study.interval
        rejected = rejections.get(track.animal, 0) if track else 0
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
                    "missed": int((~track.observed).sum()) - rejected if track else 0,
                    "rejected": rejected,
                    "first": _stamp(track, 0),
                    "last": _stamp(track, -1),
                    "gaps": len(gaps),
                    "longest_gap": float(gaps.max(initial=0)),
                }
            )
    return animals, _dropped(counts[:, :KEPT].sum(axis=0).tolist())


def _step_lengths(study: Study) -> Floats:
    """Metres, for the steps that are scored."""
    lengths = [np.hypot(np.diff(t.rows), np.diff(t.cols))[t.scored[:-1]] for t in study.tracks]
    return np.concatenate(lengths) * study.grid.cell


def _advice(study: Study) -> list[str]:
    """What is legal in this study but likely to be a mistake."""
    notes = []
    if (still := np.mean(_step_lengths(study) == 0)) > 0.4:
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
        rows, cols = track.rows[ends], track.cols[ends]
        for block, inside in blocks_of(rows, cols).items():
            visits += study.blocks[block][:, rows[inside] % BLOCK, cols[inside] % BLOCK].any(axis=1)
    for it in layer_transforms(study.sources):
        band = next(band for band in study.bands if band.layer == it.source.layer)
        least = band.center + band.scale * band.low
        if (
            it.source.vector == "distance"
            and not it.source.scale
            and least > (FAR if it.log is None else np.log(FAR))
        ):
            notes.append(
                f"No feature of layer {band.layer} is near the tracks. Check its reference system."
            )
    for term in study.terms:
        if study.bands[term.band].kind == "indicator" and not visits[term.band]:
            notes.append(
                f"No step ends in {term.name}, so its coefficient has no lower limit. Consider "
                "merging it with a similar class."
            )
    return notes


def _describe(
    layer_transform: LayerTransform,
    layer: Footprint | None,
    study: Study,
    references: Mapping[str, str],
) -> str:
    """How a layer was made, in words."""
    name, grid = layer_transform.source.layer, study.grid
    band = next(band for band in study.bands if band.layer == name)
    source, scale, offset = layer_transform.source, 1.0, 0.0
    parts = [Path(source.file).name]
    if span := layer_transform.span:
        ends = (source.maps[index] for index in span)
        first, last = (f"{it['date'][:10]} ({Path(it['file']).name})" for it in ends)
        parts = [f"{span[1] + 1 - span[0]} dated maps, {first} to {last}"]
    if source.vector:
        kinds = {
            "distance": "metres to the nearest feature",
            "classes": "polygons",
            "values": "polygons",
        }
        parts.append(kinds[source.vector] + f", by {source.column}" * bool(source.column))
    else:
        with open_map(source) as one:
            scale, offset = one.encoding.scale, one.encoding.offset
    if (scale, offset) != (1, 0):
        parts.append(f"stored values × {scale:g}" + (f" {offset:+g}" if offset else ""))
    if layer and not layer.offset(grid):
        x, y = grid.centres(study.tracks[0].rows.max(), study.tracks[0].cols.max())
        resolution = layer.resolution(float(x), float(y), grid.crs)
        method = layer_transform.method(grid, resolution)
        parts.append(f"resampled from {float(f'{resolution:.3g}'):,g} m ({method})")
    if layer_transform.classes:
        labels = [
            [OUTSIDE, *source.labels][it] if source.labels else str(it)
            for it in layer_transform.classes
        ]
        parts.append(
            "1 inside"
            if source.vector and not source.labels
            else f"1 for class {', '.join(labels)}"
        )
    if layer_transform.slope:
        parts.append("slope in degrees")
    if layer_transform.window:
        parts.append(f"mean over {layer_transform.window:g} m")
    if layer_transform.log is not None:
        parts.append(
            "natural logarithm"
            + f" after adding {layer_transform.log:g}" * bool(layer_transform.log)
        )
    if name in references:
        parts.append(f"classes, compared with {references[name]}")
    elif (band.center, band.scale) != (0, 1):
        parts.append(f"z-scored (mean {band.center:.4g}, SD {band.scale:.4g})")
    else:
        parts.append("0/1" if band.kind == "indicator" else "not scaled")
    return "; ".join(parts)


def summarise(
    study: Study,
    fixes: Fixes,
    layers: Mapping[str, Footprint],
    references: Mapping[str, str],
    tolerance: float,
    burn_in: float,
    tracks_crs: str | None,
    stepless: list[StretchSummary],
    schedules: Sequence[Schedule],
) -> DataSummary:
    """The summary of a study. `schedules` are those of its tracks."""
    by_animal, dropped = _count_rows(fixes, study, _rejected(fixes, study, schedules, tolerance))
    lengths = _step_lengths(study)
    return {
        "animals": len(study.tracks),
        "rows": len(fixes.row),
        "fixes": int(fixes.kept.sum()),
        "steps": len(lengths),
        "dropped": dropped,
        "first": min((it["first"] for it in by_animal if it["first"]), default=None),
        "last": max((it["last"] for it in by_animal if it["last"]), default=None),
        "fix_rate": int(fixes.kept.sum()) / sum(it["scheduled"] for it in by_animal),
        "missed": sum(it["missed"] for it in by_animal),
        "rejected": sum(it["rejected"] for it in by_animal),
        "gaps": sum(it["gaps"] for it in by_animal),
        "longest_gap": max(it["longest_gap"] for it in by_animal),
        "without_steps": stepless,
        "stationary": _stationary(fixes),
        "by_animal": by_animal,
        "files": [
            {"name": Path(file).name, "columns": columns}
            for file, columns in zip(fixes.files, fixes.columns, strict=True)
        ],
        "interval": study.interval,
        "tolerance": None if fixes.time is None else tolerance,
        "burn_in": burn_in,
        "crs": crs_name(study.grid.crs),
        "tracks_crs": crs_name(tracks_crs),
        "cell": study.grid.cell,
        "max_step": study.model.max_step,
        "max_learning_distance": study.model.max_learning_distance,
        "step_length": {
            "median": float(np.median(lengths)),
            "mean": float(lengths.mean()),
            "longest": float(lengths.max()),
        },
        "layers": {
            r.source.layer: _describe(r, layers.get(r.source.layer), study, references)
            for r in layer_transforms(study.sources)
        },
        "reference_classes": dict(references),
        "terms": [term.name for term in study.terms],
        "levels": {
            f"{factor.name}={level}": [int(np.count_nonzero(steps)), int(steps.sum())]
            for factor in study.model.observed_factors
            for level in factor.levels
            for steps in [study.steps_at({factor.name: level})]
        },
        "covariates": {
            name: list(it) for name, it in study.covariates.items() if name not in DAILY_WAVES
        },
        "notes": list(dict.fromkeys(fixes.notes + _advice(study))),
    }
