"""What `sample` found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import zarr

from rovedist.inference.outcome import Estimate
from rovedist.inference.random_effects import SPREAD
from rovedist.model.grid import Floats
from rovedist.model.parameters import HABITAT
from rovedist.store.arrays import put, read
from rovedist.store.groups import POSTERIOR
from rovedist.store.run import Run


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws from a posterior: `values` has a row for each, and a column for each of `names`.

    `priors` has the limits that hold 95% of each one's prior, as far as its bounds allow, and
    `given` those that the user chose. `ess` is the smallest effective
    sample size, from `proposed` weighted points. `corrected` says whether the draws were moved by
    the fit's correction for missed fixes.
    """

    values: Floats = field(repr=False)
    names: list[str]
    priors: Mapping[str, list[float]] = field(repr=False)
    given: Mapping[str, list[float]] = field(repr=False)
    seed: int
    ess: float
    pareto_k: float
    proposed: int
    counts_animals: bool
    corrected: bool

    @property
    def counts_movement(self) -> bool:
        """Whether animals differ in more than habitat. If not, the draws of how they move and
        remember are as narrow as the intervals by steps alone."""
        return any(
            it.startswith(SPREAD) and not it.startswith(SPREAD + HABITAT) for it in self.names
        )

    @property
    def notes(self) -> list[str]:
        if self.counts_movement:
            scope = (
                "This posterior has random effects. It allows for how animals differ in those "
                "parameters, and not in the others. `forecast --posterior` draws from it."
            )
        elif self.counts_animals:
            scope = (
                "This posterior allows for how animals differ in habitat selection. For movement "
                "and memory it is as narrow as the intervals by steps alone. "
                "To let those differ too, list them under `random` in [model]."
            )
        else:
            scope = (
                "This posterior is POOLED: it takes all animals as alike and each step as "
                "independent, so it is as narrow as the intervals by steps alone, and describes "
                "only the tracked animals. For a population, fit with "
                "`random` under [model]."
            )
        moved = "The draws are moved by the fit's correction for missed fixes."
        return [scope, *[moved] * self.corrected]

    @property
    def summary(self) -> dict[str, Estimate]:
        """The median, and the middle 95%."""
        found = np.quantile(self.values, [0.5, 0.025, 0.975], axis=0).T.tolist()
        return {name: Estimate(*it) for name, it in zip(self.names, found, strict=True)}

    def _about(self) -> dict[str, Any]:
        return {name: it for name, it in vars(self).items() if name != "values"}

    def to_json(self) -> dict[str, Any]:
        parameters = {
            name: {"median": it.estimate, "lower": it.lower, "upper": it.upper}
            for name, it in self.summary.items()
        }
        return self._about() | {
            "draws": len(self.values),
            "notes": self.notes,
            "parameters": parameters,
        }

    def write(self, group: zarr.Group) -> dict[str, Any]:
        """Write its array, and return its attributes."""
        put(group, "values", self.values, ["draw", "parameter"])
        return self._about()


def posterior_of(run: Run) -> Posterior | None:
    """The run's posterior, if it has been sampled."""
    if not (stored := run.attributes(POSTERIOR)):
        return None
    del stored["loglik"]
    return Posterior(read(run.group(POSTERIOR), "values"), **stored)
