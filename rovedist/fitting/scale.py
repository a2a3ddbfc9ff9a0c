"""Setting a run's findings beside those of its refits at other scales."""

from rovedist.fitting.work import Attributes, Work
from rovedist.results.estimates import result_of
from rovedist.results.scale import OWN, REFITS_FOLDER, check_scale
from rovedist.store.run import Run


def compare_scales(work: Work) -> Attributes:
    """The options name the finished `refits` with their fits' digests, and why any `failed`."""
    folder = work.run.folder / REFITS_FOLDER
    runs = {OWN: work.run} | {name: Run(folder / name) for name in work.options["refits"]}
    results = {name: result for name, run in runs.items() if (result := result_of(run))}
    return check_scale(results, work.options["failed"]).to_json()
