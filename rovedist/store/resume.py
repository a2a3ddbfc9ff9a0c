"""The study that a run goes on with, although a later release may read the same files otherwise."""

from itertools import product
from pathlib import Path
from typing import Any

from rovedist.errors import InputError
from rovedist.store import format_1
from rovedist.store.damage import is_vital
from rovedist.store.metadata import STORE
from rovedist.store.run import Run
from rovedist.study.inputs import Inputs
from rovedist.study.layers.relocated import relocated
from rovedist.study.layers.unchanged import check_unchanged
from rovedist.study.load import prepare
from rovedist.study.study import Study

EARLIER_DEFAULTS: dict[int, dict[str, dict[str, Any]]] = {
    1: {
        "tracks": {"keep": ["placeholder", "stationary", "spike"]},
        "layers": {"infer": False},
        "model": {"burn_in": "0d", "edge": "barrier", "bias_correction": False},
    },
    3: {"model": {"memories": ["reference", "working"], "random": []}},
}
"""What keys that a study file leaves out meant up to each format, where the default has changed."""
DELETED_KEYS = (("tracks", "formats"), ("grid", "check_scale"))
"""Study files of formats 2 and 3 could have these, which their users have had to delete since."""


def _is_made_from(run: Run, inputs: Inputs) -> bool:
    """Whether the run was made from these keys and tables."""
    stored = run.root.get("inputs")
    choices = [None, False, True] if run.first_version in (2, 3) else [None]
    for values in product(choices, repeat=len(DELETED_KEYS)) if stored else ():
        pairs = zip(DELETED_KEYS, values, strict=True)
        added = {table: {key: value} for (table, key), value in pairs if value is not None}
        if inputs.digest(added) == stored:
            return True
    return False


def _stored_study(run: Run, inputs: Inputs) -> Study:
    """With its layers where `inputs` has them, which must still hold what the fit read."""
    try:
        study = relocated(run.first_study, inputs.layer_patterns())
    except InputError as error:
        raise InputError(f"{error} Undo that, or fit into another --out.") from None
    check_unchanged(study, (), "fit into another --out")
    return study.loaded_from(inputs)


def study_for(study: Study | Path | str, folder: Path | str) -> Study:
    """The study stored in the run if that came from these inputs; or else what they give now."""
    inputs = study.inputs if isinstance(study, Study) else Inputs.read(study)
    if inputs and (Path(folder) / STORE).exists():
        run = Run(folder, checked=is_vital)
        is_unchanged = _is_made_from(run, inputs)
        for version, defaults in EARLIER_DEFAULTS.items():
            inputs = inputs.with_defaults(defaults) if run.first_version <= version else inputs
        format_1.check_study(run)
        if is_unchanged or (run.first_version == 1 and format_1.was_read_otherwise(run, inputs)):
            return _stored_study(run, inputs)
        if run.first_version <= max(EARLIER_DEFAULTS):
            return prepare(inputs)
    return study if isinstance(study, Study) else prepare(Inputs.read(study))
