"""The results that a forecast rests on, and what it says of them."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from rovedist.results.diagnostics import diagnostics_of
from rovedist.results.hindcast import UNTESTED, Hindcast, record_of
from rovedist.results.misfits import step_misfits
from rovedist.results.posterior import Posterior
from rovedist.results.verdict import stored_memory_test
from rovedist.store.run import Run

RESIDENTS = (
    f"{UNTESTED}, which the fit takes to be residents. If they were released at their first fix, "
    'fit again with burn_in = "0d" under [model].'
)
OTHER_LAYERS = f"{UNTESTED}, since that needs the layers' files as they were for the fit."
BESIDE_THE_POINT = ("daily_cycle",)
"""The misfits that do not bear on where animals go over days."""


def are_residents(run: Run) -> bool:
    """Whether the animals may have known their ranges before their first fixes."""
    return any(track.burn_in for track in run.study.tracks)


def _hindcast_record(found: Hindcast | str, released: bool, days: float) -> tuple[str, bool]:
    if isinstance(found, str):
        return found, False
    text, holds = record_of(found, released, days)
    tested = [it.days for it in (found.releases if released else found.later)]
    if tested and days > 2 * max(tested):
        return f"{text} No forecast of half this length could be tested.", False
    return text, holds


def about_run(
    run: Run, hindcast: Hindcast | str, posterior: Posterior | None, released: bool, days: float
) -> dict[str, Any]:
    """What forecast.json says of the run. In place of a `hindcast`, a text says why it has none."""
    fit, test, diagnostics = run.finished_fit(), stored_memory_test(run), diagnostics_of(run)
    record, holds = _hindcast_record(hindcast, released, days)
    if posterior and not isinstance(hindcast, str):
        record += " A hindcast draws from the intervals, not from the posterior."
    return {
        "run": str(run.folder),
        "loglik": fit.loglik,
        "edge": run.study.model.edge or "barrier",
        "version": version("rovedist"),
        "hindcast": record,
        "hindcast_holds": holds,
        "misfits": [*step_misfits(diagnostics, BESIDE_THE_POINT)] if diagnostics else [],
        "narrow_posterior": bool(posterior and not posterior.counts_movement),
        "memory": test and asdict(test),
        "animals": fit.between and fit.between.animals,
    }
