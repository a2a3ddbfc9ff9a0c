"""Reaching into a run's store, to set up what commands alone would take long to bring about."""

from contextlib import contextmanager
from dataclasses import replace

from rovedist.cluster.pool import InProcess
from rovedist.cluster.start import Workers
from rovedist.progress import Progress
from rovedist.stages import table
from rovedist.stages.complete import Stages
from rovedist.store import address
from rovedist.store.groups import FIRST_FIT, FIT, STUDY
from rovedist.store.manifest import checksum, write_manifest
from rovedist.store.opening import open_for_writing
from rovedist.store.run import Run
from rovedist.store.writing import remove_results, store_result, write_attributes


class Idle(InProcess):
    """A pool for a command that should have nothing to compute. It only draws the report."""

    def map(self, label, function, jobs):
        assert label in ("figure", "maps"), f"{label} is computed"
        return super().map(label, function, jobs)


@contextmanager
def stages_of(folder, pool=None):
    """The run, opened for writing, and its stages."""
    with open_for_writing(folder) as run, Workers(pool or InProcess(), folder, print) as workers:
        yield run, Stages(run, workers, Progress())


def drop(folder, *names):
    """As if these results had never been made."""
    with open_for_writing(folder) as run:
        remove_results(run, names)


def edit(folder, name, **attributes):
    """Change a result's attributes, as if it had always had these."""
    run, key = Run(folder), f"{name}/zarr.json"
    write_attributes(run.path(name), run.stored_attributes(name) | attributes)
    record = run.records[name]
    files = {**record.files, key: checksum(run.store / key)}
    write_manifest(run.store, run.records | {name: replace(record, files=files)})
    if name == STUDY:  # workers know a study by its digest
        address.open_at.cache_clear()
        address.open_likelihood.cache_clear()


def replace_fit(folder, fit):
    """Store another fit of the full model, so that nothing made from the earlier one is current."""
    with open_for_writing(folder) as run:
        for name, source in ((FIRST_FIT, STUDY), (FIT, FIRST_FIT)):
            group, stage = run.folder / "replacement", table.stages_of(run)[name]
            write_attributes(group, {"model": "full", "fit": fit.to_json(), "refinement": []})
            made_from = {source: run.records[source].digest}
            store_result(run, name, group, made_from, stage.options(run), stage.command)
