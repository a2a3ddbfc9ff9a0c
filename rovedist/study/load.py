"""From a study file to a Study."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rovedist.durations import format_duration
from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, MISSING, Floats, Grid, Ints, Track, blocks_near, reach_of
from rovedist.study import limits, placement
from rovedist.study.data_summary import stretches_without_steps, summarise
from rovedist.study.factors import (
    check_levels,
    check_names,
    groups_of,
    resolved_waves,
    with_conditions,
)
from rovedist.study.inputs import Inputs
from rovedist.study.layers.bands import build_bands
from rovedist.study.layers.collinearity import check_terms
from rovedist.study.layers.extent import cells_near, check_dated_size, check_size
from rovedist.study.layers.landscape import sources_of
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.probing import Surroundings, settled_transform
from rovedist.study.layers.source import Footprint, Source
from rovedist.study.layers.sources import footprints, source_of
from rovedist.study.layers.terms import check_count, make_terms, with_means
from rovedist.study.left_out import left_out
from rovedist.study.model_spec import STEP_MARGIN, check_reach, distances, make_model_spec
from rovedist.study.optimiser import Optimiser
from rovedist.study.projection import is_degrees, transform
from rovedist.study.screening import Screen
from rovedist.study.study import Period, Study
from rovedist.study.study_file import LayerTable, StudyFile
from rovedist.study.tracks.filters import drop_placeholders, filter_fixes
from rovedist.study.tracks.fixes import Fixes
from rovedist.study.tracks.reader import read_fixes
from rovedist.study.tracks.schedule import TOLERANCE, Schedule, schedule_fixes
from rovedist.study.true_scale import true_to_scale
from rovedist.study.wanted_terms import Entry, smooth_layers, wanted_terms


@dataclass(frozen=True, eq=False)
class Site:
    """The fixes, now in the grid's system `crs`, and the layers that they lie on.

    `layers` has the rasters only, and `tables` the keys of all, as `source_of` gives them.
    """

    fixes: Fixes
    tracks_crs: str | None
    crs: str | None
    sources: Sequence[Source]
    layers: Mapping[str, Footprint]
    tables: Mapping[str, LayerTable]


def load_study(path: str | Path, tracks: pd.DataFrame | None = None) -> Study:
    """Read a study file and the files that it names. `tracks` stands in for tracks.files.

    Raises InputError, with the key or the file and row, for anything that is wrong or ambiguous.
    """
    return prepare(Inputs.read(path, tracks))


def prepare(inputs: Inputs) -> Study:
    """Read the files that the inputs name, and put the tracks and the layers on one grid."""
    spec, folder, tracks = inputs.keys, inputs.path.parent, inputs.frame
    wanted = wanted_terms(spec)
    check_count(wanted, {}, limits.ROWS)
    site = locate(spec, folder, read_fixes(spec.tracks, folder, tracks))
    spec = spec.model_copy(update={"layers": site.tables})
    check_names(spec, wanted, site.fixes, site.crs)
    fixes, interval, tolerance = site.fixes, spec.tracks.interval, spec.tracks.tolerance
    tolerance = TOLERANCE * interval if tolerance is None else tolerance
    schedules = schedule_fixes(fixes, interval, tolerance)
    starts, ends = all_steps(fixes, schedules, interval)
    stepless = stretches_without_steps(fixes, schedules, interval)
    cell = spec.grid.cell or placement.shared_cell(site.layers, site.crs)
    cell = cell or placement.suggest_cell(step_lengths(fixes, starts, ends))
    check_reach(spec, cell)
    check_count(wanted, {}, len(starts))

    screen = Screen(fixes, placement.lattice(site.layers, site.crs, cell), spec.tracks.drop)
    transforms = _screen(spec, site, screen, schedules, wanted)
    reaches = _reaches(spec, screen, *all_steps(fixes, schedules, interval))
    screen.strays(schedules, sum(reaches))
    burn_in = math.ceil((spec.model.burn_in or 0) / interval)
    schedules = _with_steps(fixes, schedules, burn_in)

    kept, reach = np.flatnonzero(fixes.kept), reach_of(max(reaches), cell)
    grid, rows, cols = _window(screen, kept, reach)
    made = tuple(_track(fixes, each, rows, cols, burn_in) for each in schedules)
    groups, smooth = groups_of(spec, folder, made), smooth_layers(wanted)
    waves = resolved_waves(wanted, fixes, all_steps(fixes, schedules, interval)[1], site.crs)

    def check_bands(bands: Mapping[str, int]) -> None:
        check_count(wanted, bands, sum(int(track.scored.sum()) for track in made))
        count = sum(smooth.get(name) or bands.get(name, 1) for name in spec.layers)
        check_size(rows[kept], cols[kept], reach, max(1, count), cell)

    factors = [r for r in transforms if spec.layers[r.source.layer].kind == "categorical"]
    used = {
        layer_transform.source.layer: screen.values(layer_transform, kept)
        for layer_transform in factors
    }
    check_bands({name: _fewest_bands(spec.layers[name], codes) for name, codes in used.items()})
    near_blocks = blocks_near(rows[kept], cols[kept], reach)
    check_dated_size(len(near_blocks), transforms, smooth)
    near = cells_near(rows[kept], cols[kept], reach_of(reaches[0], cell), near_blocks)
    landscape, blocks, references, series, notes = build_bands(
        spec, transforms, grid, near, used, smooth, check_bands
    )
    terms = with_means(make_terms(wanted, landscape.bands, waves), blocks, near)
    model = make_model_spec(spec, cell, reaches, terms, landscape, groups, len(made))
    sources, zone = sources_of(landscape.transforms), spec.tracks.timezone or "UTC"
    optimiser = Optimiser(**spec.optimiser.model_dump())
    periods = {name: Period(it.first, it.last, zone) for name, it in spec.periods.items()}
    study = Study(
        grid,
        interval,
        made,
        landscape.bands,
        model,
        optimiser,
        blocks,
        sources,
        {},
        series,
        periods,
    )
    if model.observed_factors or series or any(term.covariate for term in terms):
        names = sorted({it.crossed for it in wanted if it.kind == "covariate"})
        covariates = {
            it: [_by_time(fixes, own, fixes.covariates[it], np.nan) for own in schedules]
            for it in names
        }
        dated = [landscape.dated(band).source for band in model.dated]
        study = with_conditions(study, groups, covariates, dated, spec.model.standardize)
        check_levels(study)
    fixes.notes += notes + check_terms(study, near)
    data_summary = summarise(
        study,
        fixes,
        site.layers,
        references,
        tolerance,
        burn_in * interval,
        site.tracks_crs,
        stepless,
        schedules,
    )
    inputs = replace(inputs, left_out=left_out(fixes, grid))
    return replace(study, data_summary=data_summary).loaded_from(inputs)


def locate(spec: StudyFile, folder: Path, fixes: Fixes) -> Site:
    """Settle the reference systems, project the fixes, and drop those that are wrong."""
    times = None if fixes.time is None else fixes.time[fixes.kept]
    tracked = None if times is None else (times.min(), times.max())
    opened = {
        name: source_of(name, layer, folder, tracked, fixes.notes)
        for name, layer in spec.layers.items()
    }
    sources = [source for source, _ in opened.values()]
    own = footprints(sources)
    tracks_crs = placement.tracks_crs(fixes, spec.tracks.crs, own)
    sources, layers = placement.locate_layers(sources, own, tracks_crs, fixes)
    if is_degrees(tracks_crs) and "placeholder" not in spec.tracks.keep:
        drop_placeholders(fixes)
    fixes.refuse_if_none()
    crs = placement.grid_crs(fixes, tracks_crs, spec.grid.crs, layers)
    x, y = fixes.x, fixes.y
    fixes.x, fixes.y = transform(x, y, tracks_crs, crs)
    unfiltered = fixes.reason.copy()
    filter_fixes(fixes, spec.tracks)
    if tracks_crs and crs:
        first = crs
        crs = true_to_scale(fixes, (x, y, tracks_crs), first, bool(spec.grid.crs), layers)
        if crs != first:
            fixes.x, fixes.y = transform(x, y, tracks_crs, crs)
            fixes.reason = unfiltered
            filter_fixes(fixes, spec.tracks)
    fixes.refuse_if_none()
    return Site(
        fixes, tracks_crs, crs, sources, layers, {name: it for name, (_, it) in opened.items()}
    )


def _fewest_bands(layer: LayerTable, codes: Floats) -> int:
    """The fewest bands that a categorical layer with these codes at the fixes will have."""
    present = set(np.unique(codes).tolist())
    groups = [own for own in (layer.groups or {}).values() if present.intersection(own)]
    classes = len(groups) if layer.groups else len(present)
    return max(1, classes - 1) if classes <= limits.CLASSES else 1  # that has a message of its own


def all_steps(fixes: Fixes, schedules: Sequence[Schedule], interval: float) -> tuple[Ints, Ints]:
    """The rows at the two ends of every step, of which there must be one."""
    steps = [schedule.kept(fixes).steps() for schedule in schedules]
    if not any(len(starts) for starts, _ in steps):
        dropped = fixes.reasons()
        raise InputError(
            f"No animal has two fixes {format_duration(interval)} apart, so there is no step to "
            f"fit. Check tracks.interval and tracks.tolerance. Rows dropped: {dropped or 'none'}."
        )
    return np.concatenate([step[0] for step in steps]), np.concatenate([step[1] for step in steps])


def step_lengths(fixes: Fixes, starts: Ints, ends: Ints) -> Floats:
    """Metres between the fixes themselves, and not between their cells."""
    return np.nan_to_num(np.hypot(fixes.x[ends] - fixes.x[starts], fixes.y[ends] - fixes.y[starts]))


def _screen(
    spec: StudyFile,
    site: Site,
    screen: Screen,
    schedules: Sequence[Schedule],
    wanted: Sequence[Entry],
) -> list[LayerTransform]:
    """Settle how each layer is read, and find the fixes that cannot be scored."""
    screen.off_map(site.layers, site.tracks_crs)
    rows, cols = screen.rows[site.fixes.kept], screen.cols[site.fixes.kept]
    around = Surroundings(screen.grid, rows, cols, _check_land(spec, screen, schedules))
    transforms, used = [], {name for it in wanted for name in (it.layer, it.crossed)}
    ends = np.concatenate([schedule.kept(site.fixes).steps()[1] for schedule in schedules])
    for source in site.sources:
        layer = spec.layers[source.layer]
        span = screen.span(source, ends) if source.maps and len(ends) else []
        transforms.append(
            settled_transform(source, layer, around, span, source.layer in used, site.fixes.notes)
        )
    screen.no_data(transforms)
    for name in used.intersection(site.fixes.covariates):
        screen.no_covariate(name, ends)
    if spec.model.max_step:
        screen.long_steps(schedules, spec.model.max_step)
    screen.stop_at_problems()
    return transforms


def _check_land(spec: StudyFile, screen: Screen, schedules: Sequence[Schedule]) -> int:
    """Refuse too much land before any is read, by a reach that the final one will not be below.

    Returns that reach in cells, or 0 if the steps are themselves at fault.
    """
    steps = [schedule.kept(screen.fixes).steps() for schedule in schedules]
    starts, ends = (np.concatenate(each) for each in zip(*steps, strict=True))
    if not len(starts):
        return 0
    cell, lengths = screen.grid.cell, screen.lengths(starts, ends)
    longest = np.quantile(lengths, 0.9 if spec.tracks.drop else 1, method="lower")
    reach = spec.model.max_step or STEP_MARGIN * longest
    if reach > limits.STEP_CELLS * cell:  # then the step is what to complain about
        return 0
    cells = reach_of(max(reach, spec.model.max_learning_distance or 0), cell)
    check_size(screen.rows[ends], screen.cols[ends], cells, max(1, len(spec.layers)), cell)
    return cells


def _reaches(spec: StudyFile, screen: Screen, starts: Ints, ends: Ints) -> tuple[float, float]:
    """`max_step` and `max_learning_distance`, in metres."""
    fixes, lengths = screen.fixes, screen.lengths(starts, ends)
    start, end = starts[lengths.argmax()], ends[lengths.argmax()]
    longest = f"from {fixes.where(start)} to row {fixes.row[end]}"
    if lengths.max() > 10 * np.quantile(lengths, 0.99, method="lower") > 0:
        fixes.notes.append(
            f"The longest step, {lengths.max():,.0f} m {longest}, is far beyond the others. If a "
            "fix is wrong, flag it as an outlier or set tracks.max_speed."
        )
    return distances(spec.model, screen.grid.cell, lengths, longest)


def _with_steps(fixes: Fixes, schedules: Sequence[Schedule], burn_in: int) -> list[Schedule]:
    """The animals that have a step after the burn-in. Tracks with times lose their empty ends."""
    left = []
    for schedule in schedules:
        kept = schedule.kept(fixes)
        if np.any((np.diff(kept.slots) == 1) & (kept.slots[:-1] - kept.slots[:1] >= burn_in)):
            left.append(schedule if fixes.time is None else kept)
        else:
            fixes.drop(kept.rows, "no_steps")
    if not left:
        raise InputError("model.burn_in is longer than every track, so no step is left to fit")
    return left


def _window(screen: Screen, kept: Ints, reach: int) -> tuple[Grid, Ints, Ints]:
    """The grid around the kept fixes, whole blocks from the lattice's corner, and their cells."""
    lattice = screen.grid
    top = (int(screen.rows[kept].min()) - reach) // BLOCK * BLOCK
    left = (int(screen.cols[kept].min()) - reach) // BLOCK * BLOCK
    rows, cols = screen.rows - top, screen.cols - left
    grid = replace(
        lattice,
        left=lattice.left + left * lattice.cell,
        top=lattice.top - top * lattice.cell,
        rows=int(rows[kept].max()) + reach + 1,
        cols=int(cols[kept].max()) + reach + 1,
    )
    return grid, rows, cols


def _by_time(fixes: Fixes, schedule: Schedule, values: NDArray[Any], missed: Any) -> NDArray[Any]:
    """From a value for each row, one for each of an animal's scheduled times."""
    kept = schedule.kept(fixes)
    found = np.full(schedule.slots[-1] - schedule.slots[0] + 1, missed)
    found[kept.slots - schedule.slots[0]] = values[kept.rows]
    return found


def _track(fixes: Fixes, schedule: Schedule, rows: Ints, cols: Ints, burn_in: int) -> Track:
    kept = schedule.kept(fixes)
    cells = [_by_time(fixes, schedule, it, MISSING) for it in (rows, cols)]
    slots, length = kept.slots - schedule.slots[0], len(cells[0])
    x, y = (_by_time(fixes, schedule, it, np.nan) for it in (fixes.x, fixes.y))
    positions = x + 1j * y
    times = None
    if fixes.time is not None:
        seconds = np.interp(np.arange(length), slots, fixes.time[kept.rows])
        times = np.round(seconds).astype(np.int64).astype("datetime64[s]")
    animal = fixes.animals[fixes.animal[kept.rows[0]]]
    unscored = burn_in + int(slots[0]) if burn_in else 0
    return Track(animal, cells[0], cells[1], times, unscored, positions)
