"""The attributes of earlier formats, in the present one.

A stored result is never rewritten, so a migration is applied each time that it is read, and may
meet attributes that need none. Each imports what only it needs, so that a run is quick to open.
"""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from rovedist.inference.reduced import FULL
from rovedist.store.groups import STUDY, VALIDATION
from rovedist.study.study import Study

Attributes = dict[str, Any]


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


def _from_1(name: str, attributes: Attributes, study: Callable[[], Study]) -> Attributes:
    if name == STUDY:
        meant = {"edge": "barrier", "bias_correction": False, "choose_burn_in": False}
        return attributes | {"settings": meant | attributes["settings"]}
    if "fit" in attributes and "model" in attributes:
        return attributes | {"fit": _fit_from_1(attributes["fit"], study(), attributes["model"])}
    if name == VALIDATION and "animals" in attributes:
        animals = [
            it | {"own": _fit_from_1(it["own"], study(), FULL, alone=True)}
            for it in attributes["animals"]
        ]
        return attributes | {"animals": animals}
    return attributes


def _from_2(name: str, attributes: Attributes, study: Callable[[], Study]) -> Attributes:
    """Format 2 had the paper's model only."""
    if name != STUDY:
        return attributes
    from rovedist.study.layers.landscape import layer_transforms, sources_of

    settings = {"turning": False, "dated": [], "factors": []} | attributes["settings"]
    sources = sources_of(layer_transforms(attributes["sources"]))
    plain: Attributes = {"series": [], "periods": {}, "covariates": []}
    return plain | attributes | {"settings": settings, "sources": sources}


_MIGRATIONS = {1: _from_1, 2: _from_2}


def migrated(
    first_version: int, name: str, attributes: Attributes, study: Callable[[], Study]
) -> Attributes:
    """The attributes of the result `name`, in a run that was made in `first_version`."""
    for version, migration in _MIGRATIONS.items():
        if version >= first_version:
            attributes = migration(name, attributes, study)
    return attributes
