"""Where animals will go: from candidate release sites, or on from a tracked animal's last fix."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rovedist.analysis.engine import engine_for
from rovedist.analysis.forecast_work import Plan
from rovedist.analysis.forecasting import DAY, Forecaster
from rovedist.analysis.prospects import Forecast
from rovedist.analysis.starts import at_last_fixes, at_sites
from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool
from rovedist.errors import InputError
from rovedist.progress import Progress
from rovedist.store.outputs import publishing
from rovedist.store.run import DEFAULT_SEED, hold
from rovedist.study.boundary import read_boundary
from rovedist.study.landscape import recipes_of, with_layers
from rovedist.study.projection import crs_name
from rovedist.study.release import check_unchanged
from rovedist.study.sites import read_sites
from rovedist.study.spec import Crs

RUNS, MOST_RUNS = 200, 10_000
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
    runs: int = RUNS,
    seed: int | None = None,
    boundary: Path | str | None = None,
    layers: Mapping[str, Path | str] | None = None,
    crs: str | None = None,
    decimal: str | None = None,
    compute: Compute | Pool | None = None,
    progress: Progress | None = None,
) -> Forecast:
    """Simulate `runs` animals for `days` from each start, and write maps and tables to `out`.

    Give either `sites`, a table of places where naive animals are released, or the names of
    tracked `animals`, which go on from their last fix with the memory that they had there. Each
    run has parameters drawn from the fit's uncertainty. `crs` and `decimal` say how to read the
    sites, `boundary` is a file of polygons, and `layers` maps a layer's name to another file for
    it. The result depends on `seed` (1 unless given) but not on where it is computed.
    """
    progress, layers = progress or Progress(), layers or {}
    animals = [animals] if isinstance(animals, str) else animals
    if (sites is None) != bool(animals):
        raise InputError("Give either --sites, a table of release sites, or --animal.")
    if sites is None and (crs or decimal):
        raise InputError("--crs and --decimal say how to read --sites, so they need it.")
    with hold(run) as held:
        study, sources = held.study, with_layers(held.study.sources, layers)
        if not held.finished_fit().converged:
            raise InputError(
                f"The fit in {run} did not converge, so it has no uncertainty to draw from. Fit "
                "again with another --seed and --out, or with a simpler model."
            )
        check_unchanged(study, layers, "name the file to forecast on with --layer {name}=FILE")
        if sites is None:
            starts = at_last_fixes(held, animals, sources)
        else:
            starts = at_sites(held, read_sites(Path(sites), _crs(crs), decimal), sources, layers)
        grid, steps = starts.grid, _steps(days, runs, len(starts.names), study.interval)
        area = None if boundary is None else read_boundary(Path(boundary), grid.crs)
        seed = DEFAULT_SEED if seed is None else seed
        plan = Plan(grid, sources, starts.cells, steps, runs, seed, area)
        forecaster = Forecaster(held, plan, starts.names)

        files = {recipe.source.layer: recipe.source.file for recipe in recipes_of(sources)}
        about = starts.about | {
            **{"days": days, "steps": steps, "runs": runs, "seed": seed},
            **{"crs": crs_name(grid.crs), "cell": grid.cell, "layers": files},
            "boundary": None if boundary is None else str(boundary),
            **{"run": str(held.folder), "loglik": held.finished_fit().loglik},
            "version": version("rovedist"),
        }
        inputs = [Path(file) for file in (sites, boundary, *files.values()) if file is not None]
        with publishing(Path(out), forecaster.files, inputs) as stage:
            with engine_for(held, "forecast", compute, progress) as engine:
                forecaster.simulate(engine, progress, stage)
            return forecaster.conclude(about, stage)


def _crs(text: str | None) -> str | None:
    try:
        return TypeAdapter(Crs | None).validate_python(text)
    except ValidationError:
        raise InputError(f"--crs {text} is not a reference system like EPSG:32633.") from None


def _steps(days: float, runs: int, starts: int, interval: float) -> int:
    """The steps of one run, if the forecast is within the limits."""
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
