"""Runs of earlier formats.

A migration changes a group's attributes, and may be applied twice. A reader applies it as it reads.
A command that holds the run writes the result, and the new version last. Each imports what
only it needs, so that a run of the present format is quick to open.
"""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from rovedist.inference.reduced import FULL
from rovedist.store.metadata import FORMAT_VERSION
from rovedist.study.study import Study

Attributes = dict[str, Any]

STUDY_DEFAULTS: dict[int, dict[str, dict[str, Any]]] = {
    1: {
        "tracks": {"formats": False, "keep": ["placeholder", "stationary", "spike"]},
        "grid": {"check_scale": False},
        "layers": {"infer": False},
        "model": {"burn_in": "0d", "edge": "barrier", "bias_correction": False},
    },
}
"""By format: what its release took keys of the study file to be, where the default has changed."""


def _fit_from_1(fit: Attributes, study: Study, model: str, alone: bool = False) -> Attributes:
    """Format 1 had no scales for the covariance, which follow from the study, and no bounds' names.

    Its intervals treated steps as independent, which for one animal `alone` is all there is.
    """
    if "axes" in fit:
        return fit
    from rovedist.study.models import spaces_of

    space = spaces_of(study)[model]
    values = {name: float(it["estimate"]) for name, it in fit["estimates"].items()}
    bounds = dict(zip(space.names, space.bounds_at(space.point(values)), strict=True))
    estimates = {
        name: it
        | {"step_lower": it["lower"], "step_upper": it["upper"], "bound": bounds.get(name)}
        | ({} if alone else {"lower": None, "upper": None})
        for name, it in fit["estimates"].items()
    }
    renamed = {name.replace("promise", "predicted_gain"): it for name, it in fit.items()}
    return renamed | {"estimates": estimates, "axes": [asdict(axis) for axis in space.axes]}


def _from_1(path: str, notes: Attributes, study: Callable[[], Study]) -> Attributes:
    if path == "study":
        meant = {"edge": "barrier", "bias_correction": False, "choose_burn_in": False}
        return notes | {"settings": meant | notes["settings"]}
    if "fit" in notes:
        return notes | {"fit": _fit_from_1(notes["fit"], study(), notes["model"])}
    if path == "validation" and "animals" in notes:
        animals = [
            it | {"own": _fit_from_1(it["own"], study(), FULL, alone=True)}
            for it in notes["animals"]
        ]
        return notes | {"animals": animals}
    return notes


def _from_2(path: str, notes: Attributes, study: Callable[[], Study]) -> Attributes:
    """Format 2 had the paper's model only."""
    if path != "study":
        return notes
    from rovedist.study.layers.landscape import layer_transforms, sources_of

    settings = {"turning": False, "dated": [], "factors": []} | notes["settings"]
    sources = sources_of(layer_transforms(notes["sources"]))
    plain: Attributes = {"series": [], "periods": {}, "covariates": []}
    return plain | notes | {"settings": settings, "sources": sources}


_MIGRATIONS = {1: _from_1, 2: _from_2}


def migrated(version: int, path: str, notes: Attributes, study: Callable[[], Study]) -> Attributes:
    """The attributes of the group at `path`, from that version to the present one."""
    for older in range(version, FORMAT_VERSION):
        notes = _MIGRATIONS[older](path, notes, study)
    return notes
