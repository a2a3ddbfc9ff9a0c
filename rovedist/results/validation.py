"""What `validate` found: how animals differ, and how well the model predicts."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from rovedist.inference.outcome import Estimate, Fit
from rovedist.results.hindcast import Hindcast, hindcast_of
from rovedist.store.groups import VALIDATION
from rovedist.store.run import Run


@dataclass(frozen=True)
class AnimalCheck:
    """One animal's own fit, and its log-likelihood under the fits to all the other animals.

    A held-out value is None for a lone animal, and for a model that the study does not have.
    `converged` says whether those fits to the others converged.
    """

    animal: str
    n_steps: int
    own: Fit
    memory: float | None
    resource_only: float | None
    converged: bool
    fixed_centre: float | None = None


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
    """`between_animals` has the pooled estimates, with the jackknife's intervals from the refits.

    It is empty with fewer than three animals. `calibration` goes by model, as in "memory".
    """

    animals: list[AnimalCheck]
    between_animals: Mapping[str, Estimate]
    calibration: Mapping[str, Calibration]
    hindcast: Hindcast | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "animals": [vars(it) | {"own": it.own.to_json()} for it in self.animals],
            "between_animals": {name: it.to_json() for name, it in self.between_animals.items()},
            "calibration": {name: asdict(it) for name, it in self.calibration.items()},
        } | ({"hindcast": self.hindcast.to_json()} if self.hindcast else {})


def validation_of(run: Run) -> Validation | None:
    """The run's validation, if it has been made."""
    if not (stored := run.attributes(VALIDATION)):
        return None
    return Validation(
        [AnimalCheck(**it | {"own": Fit.from_json(it["own"])}) for it in stored["animals"]],
        {name: Estimate.from_json(it) for name, it in stored["between_animals"].items()},
        {name: Calibration(**it) for name, it in stored["calibration"].items()},
        hindcast_of(run),
    )
