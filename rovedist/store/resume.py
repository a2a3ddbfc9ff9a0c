"""The study that a run goes on with, although a later release may read the same files otherwise."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from rovedist.errors import InputError
from rovedist.store.damage import is_vital
from rovedist.store.metadata import STORE
from rovedist.store.migrations import STUDY_DEFAULTS
from rovedist.store.run import Run
from rovedist.study.inputs import Inputs
from rovedist.study.layers.landscape import layer_transforms, sources_of
from rovedist.study.layers.map_dates import with_maps
from rovedist.study.layers.unchanged import check_unchanged
from rovedist.study.load import load_study, prepare
from rovedist.study.study import Study


def study_for(study: Study | Path | str, folder: Path | str) -> Study:
    """The study stored in the run if that came from these inputs; or else what they give now."""
    inputs = study.inputs if isinstance(study, Study) else Inputs.read(study)
    if inputs and (Path(folder) / STORE).exists():
        run = Run(folder, checked=is_vital)
        if run.inputs and run.inputs == inputs.digest():
            with suppress(InputError):
                stored = _with_layers_at(run.study, inputs)
                check_unchanged(stored, (), "")
                return stored
        elif run.first_version in STUDY_DEFAULTS and inputs.keys:
            return prepare(inputs.with_defaults(STUDY_DEFAULTS[run.first_version]))
    return study if isinstance(study, Study) else load_study(study)


def _with_layers_at(study: Study, inputs: Inputs) -> Study:
    files, moved = inputs.layers(), []
    for it in layer_transforms(study.sources):
        source = replace(it.source, file=str(files[it.source.layer][0]))
        keys = inputs.keys.layers[it.source.layer]
        if it.span:
            source = with_maps(
                replace(source, band=keys.band, maps=[]), files[source.layer], keys.dates
            )
            if not np.array_equal(source.dates, it.source.dates):
                raise InputError(f"Layer {source.layer} has other dates now")
        moved.append(replace(it, source=source))
    return replace(study, sources=sources_of(moved))
