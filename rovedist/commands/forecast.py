"""Where animals will go: from release sites, or on from a tracked animal's last fix."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.cluster.start import Workers
from rovedist.commands.defaults import AREA_RUNS, FORECAST_RUNS, POSTERIOR_DRAWS
from rovedist.errors import InputError
from rovedist.forecast.area import POINT_STEPS, summed_use
from rovedist.forecast.boundary import read_boundary
from rovedist.forecast.forecaster import Forecaster
from rovedist.forecast.lattice import over_area
from rovedist.forecast.outlook import outlook_of, release_times
from rovedist.forecast.record import OTHER_LAYERS, RESIDENTS, about_run, are_residents
from rovedist.forecast.sites import read_sites
from rovedist.forecast.starts import at_last_fixes, at_sites
from rovedist.forecast.summary import Forecast
from rovedist.model.grid import DAY
from rovedist.progress import Progress
from rovedist.report.forecast_files import AREA_FILES, ForecastFiles, write_area
from rovedist.results.hindcast import Hindcast, hindcast_of
from rovedist.results.population import is_converged
from rovedist.results.posterior import Posterior, posterior_of
from rovedist.results.verdict import stored_memory_test
from rovedist.simulation.pipeline import Layers
from rovedist.stages.complete import Stages
from rovedist.store.groups import LATER_FIXES, POSTERIOR, RELEASES
from rovedist.store.layer_files import follow_layers, layer_digests
from rovedist.store.manifest import digest_of_json
from rovedist.store.opening import add_overlay, open_for_reading
from rovedist.store.outputs import publishing, work_folder
from rovedist.store.run import DEFAULT_SEED, Run
from rovedist.study.layers.landscape import layer_transforms, with_layers
from rovedist.study.layers.unchanged import ChangedLayer, check_unchanged
from rovedist.study.projection import crs_name
from rovedist.study.study_file import Crs

MOST_RUNS = 10_000
MOST_DAYS = 7305
MOST_STEPS = 1_000_000
"""Of one animal."""
MOST_ANIMALS, MOST_FIXES = 1_000_000, 2_000_000_000
"""Of all sites together."""


def forecast(
    run: Path | str,
    out: Path | str,
    days: float,
    sites: Path | str | None = None,
    animals: Sequence[str] = (),
    *,
    area: Path | str | None = None,
    spacing: float | None = None,
    runs: int | None = None,
    seed: int | None = None,
    boundary: Path | str | None = None,
    layers: Mapping[str, Path | str] | None = None,
    crs: str | None = None,
    decimal: str | None = None,
    assume_memory: bool = False,
    posterior: bool = False,
    release_dates: Sequence[date | str] = (),
    group: Mapping[str, str] | None = None,
    covariates: Mapping[str, float | str] | None = None,
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> Forecast:
    """Simulate `runs` animals for `days` from each start, and write maps and tables to `out`.

    Give one of `sites`, a table of places where naive animals are released; an `area` of polygons,
    over which they are released `spacing` metres apart; or the names of tracked `animals`, which go
    on from their last fix with the memory that they had there. `runs` is 200, or 50 for an area.
    Each replicate has parameters drawn from the fit's intervals, or from the `posterior`. `crs` and
    `decimal` say how to read the sites, `boundary` is a file of polygons, and `layers` maps a
    layer's name to another file for it. A fit that shows no site fidelity is refused, unless
    `assume_memory` is given.

    Each site has a release on each of `release_dates`. `group` has the released animals' levels, as
    in `{"sex": "f"}`, and `covariates` values at which to hold the tracks' covariates.

    The result depends on `seed` (1 unless given), but not on where it is computed. The run is only
    read: a hindcast that it lacks is made under `out`. If it is stopped, the same call goes on from
    what was saved there.
    """
    progress, layers = progress or Progress(), layers or {}
    animals = [animals] if isinstance(animals, str) else animals
    if [sites is not None, area is not None, bool(animals)].count(True) != 1:
        raise InputError("Give either --sites, a table of release sites, or --area, or --animal.")
    if (area is None) != (spacing is None):
        raise InputError("--area and --spacing, the metres between its points, go together.")
    if sites is None and (crs or decimal):
        raise InputError("--crs and --decimal say how to read --sites, so they need it.")
    if animals and release_dates:
        raise InputError(
            "--release-date needs --sites or --area. A tracked animal goes on from its last fix."
        )
    if runs is None:
        runs = FORECAST_RUNS if area is None else AREA_RUNS
    fitted = open_for_reading(run)
    fitted.finished_fit()
    assume_memory |= fitted.first_version == 1  # such runs keep their meaning, with a warning
    seed = DEFAULT_SEED if seed is None else seed
    with work_folder(Path(out)) as work, fitted.resuming("forecast", work):
        add_overlay(fitted, work)
        follow_layers(fitted, progress.say)
        study = fitted.study
        sources = with_layers(study.sources, layers)
        advice = "name the file to forecast on with --layer {name}=FILE"
        changed = tuple(check_unchanged(study, layers, advice))
        dates = [release_dates] if isinstance(release_dates, str | date) else release_dates
        (times, assumed), lattice = ([], []) if animals else release_times(study, dates), None
        if area is not None and spacing is not None:
            lattice, starts = over_area(Path(area), spacing, study, sources, layers, times)
            if lattice.left_out:
                assumed.append(f"Points without data are left out: {lattice.left_out:,}.")
        elif sites is not None:
            table = read_sites(Path(sites), _crs(crs), decimal)
            starts = at_sites(fitted, table, sources, layers, times)
        else:
            starts = at_last_fixes(fitted, animals, sources)
        grid, steps = starts.grid, _steps(days, runs, len(starts.names), study.interval)
        if lattice and runs * steps > POINT_STEPS:
            raise InputError(
                f"A point of --area takes up to {POINT_STEPS:,} steps, and these have "
                f"{runs * steps:,}. Use fewer --runs or --days."
            )
        outlook = outlook_of(study, starts, sources, steps, group or {}, covariates or {})
        fence = lattice and lattice.area
        fence = fence if boundary is None else read_boundary(Path(boundary), grid.crs)
        land = Layers(
            grid, sources, digest_of_json(layer_digests(sources, unused_maps=True)), changed
        )
        files = None if lattice else ForecastFiles(starts)
        rasters = {each.source.layer: each.source.file for each in layer_transforms(sources)}
        about = starts.about | {
            **{"days": days, "steps": steps, "runs": runs, "seed": seed},
            **{"crs": crs_name(grid.crs), "cell": grid.cell, "layers": rasters},
            "boundary": None if fence is None else str(boundary or area),
        }
        if assumed or outlook.notes or group:
            about |= {"group": dict(group or {}), "assumed": assumed + outlook.notes}
        inputs = [Path(it) for it in (sites, area, boundary, *rasters.values()) if it is not None]
        with publishing(Path(out), files.names if files else AREA_FILES, inputs) as folder:
            with Workers(compute, work, progress.say) as workers:
                stages = Stages(fitted, workers, progress)
                stages.complete("forecast")
                _check_fit(fitted, assume_memory)
                draws = _posterior(fitted, stages) if posterior else None
                record = _hindcast(fitted, stages, progress, not animals)
                about |= about_run(fitted, record, draws, not animals, days)
                hindcast = Hindcast() if isinstance(record, str) else record
                given = starts, outlook, land, steps, runs, seed, fence, hindcast, draws, work
                forecaster = Forecaster(fitted, *given)
                if files:
                    for site in forecaster.maps(stages.evaluator(), progress):
                        files.write_map(site, folder)
                    write = partial(files.write_summary, forecaster)
                elif lattice:
                    use = summed_use(forecaster, lattice.grid.cell, stages.evaluator(), progress)
                    write = partial(write_area, lattice, use, forecaster)
            return write(about, folder)


def _hindcast(run: Run, stages: Stages, progress: Progress, released: bool) -> Hindcast | str:
    """The hindcast of this kind of forecast, or else why it has none."""
    if released and are_residents(run):
        return RESIDENTS
    if (name := RELEASES if released else LATER_FIXES) not in run.results:
        progress.say("The run lacks the hindcast, so it is made first. `validate` would keep it.")
    try:
        stages.make({name: {}}, "forecast")
    except ChangedLayer:
        return OTHER_LAYERS
    return hindcast_of(run, name) or Hindcast()


def _posterior(run: Run, stages: Stages) -> Posterior | None:
    """The run's own, or else the one that `sample` would make."""
    if POSTERIOR not in run.results:
        options = {"draws": POSTERIOR_DRAWS, "seed": run.seed, "priors": {}}
        stages.make({POSTERIOR: options}, "forecast")
    return posterior_of(run)


def _check_fit(run: Run, assume_memory: bool) -> None:
    """Refuse a fit that a forecast cannot rest on."""
    if not is_converged(run):
        raise InputError(
            f"The fit in {run.folder} did not converge, so it has no uncertainty to draw from. Fit "
            "again with another --seed and --out, with fewer `random` parameters, or with a "
            "simpler model."
        )
    test = stored_memory_test(run)
    if test and not test.site_fidelity.supported and not assume_memory:
        raise InputError(
            "Memory is not supported in this run, and nor is site fidelity (p = "
            f"{test.site_fidelity.p:.2g}), on which a forecast's home ranges would rest. Fit again "
            "with memories = [] under [model] to forecast from habitat alone, or give "
            "--assume-memory if you have other evidence that the animals return to places."
        )


def _crs(text: str | None) -> str | None:
    try:
        return TypeAdapter(Crs | None).validate_python(text)
    except ValidationError:
        raise InputError(f"--crs {text} is not a reference system like EPSG:32633.") from None


def _steps(days: float, runs: int, starts: int, interval: float) -> int:
    """The steps of one replicate, if the forecast is within the limits."""
    least, most = interval / DAY, min(MOST_DAYS, MOST_STEPS * interval / DAY)
    if not least <= days <= most:
        raise InputError(f"--days must be from {least:g}, which is one step, to {most:g}.")
    if not 2 <= runs <= MOST_RUNS:
        raise InputError(f"--runs must be from 2 to {MOST_RUNS:,}.")
    steps = round(days * DAY / interval)
    if starts * runs > MOST_ANIMALS or starts * runs * steps > MOST_FIXES:
        raise InputError(
            f"One forecast simulates up to {MOST_ANIMALS:,} animals and {MOST_FIXES:,} steps, and "
            f"this one has {starts * runs:,} and {starts * runs * steps:,}. Use fewer sites or "
            "--runs."
        )
    return steps
