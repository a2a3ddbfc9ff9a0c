"""What `validate` found: how animals differ, and how well the model predicts."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from rovedist.inference.outcome import Estimate, Fit
from rovedist.results.hindcast import Hindcast, hindcast_of
from rovedist.store.groups import VALIDATION
from rovedist.store.run import Run

REFITS = "refits"
"""The name of the result that holds the `Refits`."""


@dataclass(frozen=True)
class HeldOut:
    """One animal's log-likelihood under each model, as fitted without the animal's fold.

    A value is None for a lone animal, and for a model that the study does not have. `converged`
    says whether those refits converged.
    """

    animal: str
    n_steps: int
    memory: float | None
    resource_only: float | None
    converged: bool
    fixed_centre: float | None = None


@dataclass(frozen=True, kw_only=True)
class AnimalCheck(HeldOut):
    """An animal's held-out log-likelihoods, and its `own` fit."""

    own: Fit


@dataclass(frozen=True)
class Refits:
    """What the fits that each leave out one of the `folds` of animals found.

    `points` has, by model, the optimum without each fold, on the search's scales. It is empty for a
    lone animal. `between_animals` is as in a Validation.
    """

    animals: list[HeldOut]
    between_animals: Mapping[str, Estimate]
    folds: list[list[int]]
    points: Mapping[str, list[list[float]]]

    def to_json(self) -> dict[str, Any]:
        between = {name: it.to_json() for name, it in self.between_animals.items()}
        return asdict(self) | {"between_animals": between}


@dataclass(frozen=True)
class Calibration:
    """Step lengths against the model's predictions one step ahead, given the track so far.

    `ranks` are the shares of observed steps in each twentieth of their own predicted distribution:
    all 0.05 for a perfect model. `observed` and `predicted` are the quantiles, in metres, of all
    steps at the `levels`.
    """

    ranks: list[float]
    levels: list[float]
    observed: list[float]
    predicted: list[float]


@dataclass(frozen=True)
class Validation:
    """All that `validate` found, with the animals left out in so many `folds`.

    `between_animals` has the pooled estimates, with the jackknife's intervals from the refits. It
    is empty with fewer than three animals. `calibration` goes by model, as in "memory".
    """

    animals: list[AnimalCheck]
    between_animals: Mapping[str, Estimate]
    calibration: Mapping[str, Calibration]
    folds: int
    hindcast: Hindcast | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "animals": [vars(it) | {"own": it.own.to_json()} for it in self.animals],
            "between_animals": {name: it.to_json() for name, it in self.between_animals.items()},
            "calibration": {name: asdict(it) for name, it in self.calibration.items()},
            "folds": self.folds,
        } | ({"hindcast": self.hindcast.to_json()} if self.hindcast else {})


def _estimates(stored: Mapping[str, Any]) -> dict[str, Estimate]:
    return {name: Estimate.from_json(it) for name, it in stored.items()}


def refits_of(run: Run) -> Refits:
    """The run's refits, which must have been made."""
    stored = run.attributes(REFITS)
    animals = [HeldOut(**it) for it in stored["animals"]]
    return Refits(animals, _estimates(stored["between_animals"]), stored["folds"], stored["points"])


def validation_of(run: Run) -> Validation | None:
    """The run's validation, if it has been made."""
    if not (stored := run.attributes(VALIDATION)):
        return None
    return Validation(
        [AnimalCheck(**it | {"own": Fit.from_json(it["own"])}) for it in stored["animals"]],
        _estimates(stored["between_animals"]),
        {name: Calibration(**it) for name, it in stored["calibration"].items()},
        stored.get("folds", len(stored["animals"])),  # formats 1 to 3 had one for each animal
        hindcast_of(run),
    )
