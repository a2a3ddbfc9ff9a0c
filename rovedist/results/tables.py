"""A run's results as tables. Its CSV files and its DataFrames are both made from these."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rovedist.inference.derived import halving
from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.population import Population
from rovedist.model.grid import DAY, MISSING
from rovedist.model.parameters import MEMORIES, base_of, levels_of
from rovedist.results.comparison import Comparison, Row
from rovedist.results.estimates import Result
from rovedist.results.hindcast import Hindcast, LaterFixes, ReleaseSkill
from rovedist.results.patterns import start_of
from rovedist.results.posterior import Posterior
from rovedist.results.responses import responding_bands, responses_to
from rovedist.results.scale import ScaleCheck
from rovedist.results.simulation import Simulation, cells_of
from rovedist.results.validation import Validation
from rovedist.store import optimum
from rovedist.store.run import Run
from rovedist.study.study import Study

if TYPE_CHECKING:
    import pandas as pd


class Table(NamedTuple):
    """Column names and rows. None is an empty field."""

    columns: list[str]
    rows: list[list[Any]]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [[np.nan if cell in (None, "") else cell for cell in row] for row in self.rows]
        return pd.DataFrame(rows, columns=self.columns)


def _fields(found: Estimate, names: Sequence[str]) -> list[Any]:
    return [getattr(found, name) for name in names]


_INTERVAL = ["estimate", "lower", "upper", "status"]


def estimates(result: Result) -> Table:
    """The parameters, and then the derived quantities."""
    found = [(name, it, "parameter", "") for name, it in result.estimates.items()]
    found += [(name, it.value, "derived", it.unit) for name, it in result.derived.items()]
    names = ["estimate", "lower", "upper", "at_bound", "status", "method"]
    more = ["step_lower", "step_upper", "bound"]
    rows = [[name, *_fields(it, names), *about, *_fields(it, more)] for name, it, *about in found]
    return Table(["parameter", *names, "kind", "unit", *more], rows)


def responses(result: Result) -> Table:
    """Each habitat curve's points, as logarithms of the relative selection strength."""
    study, rows = result.study, []
    for band in responding_bands(study):
        for it in responses_to(study, band):
            points = np.column_stack([it.values, *it.with_limits(result.fit)]) + 0.0  # and not -0
            known = np.where(np.isnan(points), np.array(None), points).tolist()
            rows += [[study.bands[band].name, *point, it.level] for point in known]
    return Table(["layer", "value", "log_rss", "lower", "upper", "level"], rows)


def _half_life(row: list[Any], interval: float) -> list[Any]:
    """From an animal's row for a decay, that for the half-life in days."""
    animal, name, *values = (
        halving(it) * interval / DAY if isinstance(it, float) else it for it in row
    )
    estimate, upper, lower, status, mean, own, own_upper, own_lower = values
    name = str(name).replace("_decay", "_half_life", 1)
    return [animal, name, estimate, lower, upper, status, mean, own, own_lower, own_upper]


def animal_effects(population: Population, study: Study) -> Table:
    """Each animal's own parameters under random effects, but for levels that it is never at.

    Each shrunken value lies between the `unshrunken` one and the population's `mean`. The rows
    for the half-lives of any decays come last.
    """
    steps = {name: study.steps_at(levels_of(name)) for name in population.fit.space.names}
    means, rows = population.fit.values, []
    pairs = zip(population.animals(), population.unshrunken(), strict=True)
    for animal, (shrunken, unshrunken) in enumerate(pairs):
        for name in (name for name in shrunken if steps[name][animal]):
            own = _fields(unshrunken[name], _INTERVAL[:3]) if name in unshrunken else [None] * 3
            values = *_fields(shrunken[name], _INTERVAL), means[name], *own
            rows.append([study.tracks[animal].animal, name, *values])
    decays = [f"{memory}_decay" for memory in MEMORIES]
    rows += [_half_life(row, study.interval) for row in rows if base_of(str(row[1])) in decays]
    more = ["mean", "unshrunken", "unshrunken_lower", "unshrunken_upper"]
    return Table(["animal", "parameter", *_INTERVAL, *more], rows)


def posterior(found: Posterior, population: Population) -> Table:
    """A row for each draw, with the fixed parameters last."""
    fixed = population.fit.space.fixed
    return Table([*found.names, *fixed], [[*row, *fixed.values()] for row in found.values.tolist()])


def comparison(found: Comparison) -> Table:
    return Table([it.name for it in fields(Row)], [[*astuple(row)] for row in found.rows])


def model_estimates(fits: Mapping[str, Fit]) -> Table:
    rows = [
        [model, name, *_fields(found, _INTERVAL)]
        for model, fit in fits.items()
        for name, found in fit.estimates.items()
    ]
    return Table(["model", "parameter", *_INTERVAL], rows)


def held_out(found: Validation) -> Table:
    """Each animal's log-likelihood under each model, when it is left out of the fit."""
    names = ["animal", "n_steps", "memory", "resource_only", "converged", "fixed_centre"]
    return Table(names, [[getattr(it, name) for name in names] for it in found.animals])


def by_animal(found: Validation) -> Table:
    """The parameters of each animal, fitted alone."""
    rows = [
        [it.animal, name, *_fields(own, _INTERVAL), it.own.converged]
        for it in found.animals
        for name, own in it.own.estimates.items()
    ]
    return Table(["animal", "parameter", *_INTERVAL, "converged"], rows)


def between_animals(found: Validation) -> Table:
    rows = [[name, *_fields(it, _INTERVAL)] for name, it in found.between_animals.items()]
    return Table(["parameter", *_INTERVAL], rows)


def simulated_tracks(run: Run, found: Simulation) -> "pd.DataFrame":
    """The rows of the files of simulated tracks, and each one's `model`."""
    import pandas as pd

    study, parts = run.study, []
    for model in found.models:
        for track, cells in zip(study.tracks, cells_of(run, model), strict=True):
            replicate, since = np.nonzero(cells[0] != MISSING)
            at, (x, y) = since + start_of(track), study.grid.centres(*cells[:, replicate, since])
            times = (
                np.full(len(at), "NaT", "datetime64[s]") if track.times is None else track.times[at]
            )
            columns = {"model": model, "animal": track.animal, "run": replicate + 1, "fix": at + 1}
            columns |= {"time": pd.to_datetime(times, utc=True), "x": x, "y": y}
            parts.append(pd.DataFrame(columns | {"compared": track.observed[at]}))
    return pd.concat(parts, ignore_index=True)


def states(run: Run) -> "pd.DataFrame | None":
    """The fix that each scored step starts at, with the step's likeliest `state`."""
    if (found := optimum.read_states(run)) is None:
        return None
    state, chance = np.hstack(
        [it[:, t.observed] for it, t in zip(found, run.study.tracks, strict=True)]
    )
    scored = ~np.isnan(state)
    return (
        run.study.fixes[scored]
        .assign(state=state[scored].astype(int), state_2_chance=chance[scored])
        .reset_index(drop=True)
    )


def hindcast(found: Hindcast) -> Table:
    names = ["animal", "days", "measure", "observed", "lower", "upper"]
    return Table(names, [[getattr(it, name) for name in names] for it in found.releases])


def release_skill(found: Hindcast) -> Table:
    groups = defaultdict(list)
    for it in found.releases:
        groups[it.measure, it.days].append(it)
    rows = [[*key, len(own), *ReleaseSkill.of(own)] for key, own in sorted(groups.items())]
    return Table(["measure", "days", "animals", *ReleaseSkill._fields], rows)


def later_fixes(found: Hindcast) -> Table:
    """Without the columns that a run of an earlier format lacks."""
    names = [it.name for it in fields(LaterFixes)]
    names = [name for name in names if all(getattr(it, name) is not None for it in found.later)]
    return Table(names, [[getattr(it, name) for name in names] for it in found.later])


def scale(found: ScaleCheck) -> Table:
    rows = [
        [it.name, it.unit, it.verdict, fit, *_fields(value, _INTERVAL)]
        for it in found.findings
        for fit, value in it.values.items()
    ]
    return Table(["quantity", "unit", "verdict", "fit", *_INTERVAL], rows)
