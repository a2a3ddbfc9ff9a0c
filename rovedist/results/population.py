"""Reading and writing a run's population, and what the verdict says of it."""

from typing import Any

import numpy as np
import zarr

from rovedist.inference.between_animals import FEWEST, animals_that_count
from rovedist.inference.laplace import Quadratics
from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.population import Population
from rovedist.store.arrays import put, read
from rovedist.store.groups import POPULATION
from rovedist.store.run import Run

_DIMENSIONS = {
    "points": ["animal", "parameter"],
    "logliks": ["animal"],
    "gradients": ["animal", "parameter"],
    "curvatures": ["animal", "parameter", "other_parameter"],
}


def write_population(group: zarr.Group, population: Population) -> dict[str, Any]:
    """Write a population's arrays to `group`, and return the attributes to store with them."""
    for name, rows in population.quadratics._asdict().items():
        put(group, name, rows, _DIMENSIONS[name])
    spreads = [[name, it.to_json()] for name, it in population.spreads.items()]
    return {"fit": population.fit.to_json(), "spreads": spreads}


def read_population(group: zarr.Group) -> Population:
    attributes: dict[str, Any] = dict(group.attrs)
    return Population(
        Fit.from_json(attributes["fit"]),
        {name: Estimate.from_json(it) for name, it in attributes["spreads"]},
        Quadratics(*(read(group, name) for name in Quadratics._fields)),
    )


def has_population(run: Run) -> bool:
    """Whether the study's own model has been fitted, with any random effects."""
    return POPULATION in run.results if run.study.model.random else run.fit() is not None


def population_of(run: Run) -> Population:
    """The population that the study's own model describes, once it has been fitted."""
    if run.study.model.random:
        return read_population(run.group(POPULATION))
    return Population.alike(run.finished_fit(), len(run.study.tracks))


def is_converged(run: Run) -> bool:
    """Whether the pooled fit and any fit of random effects have both converged."""
    return run.finished_fit().converged and population_of(run).fit.converged


def population_verdict(population: Population) -> list[str]:
    """The sentences that random effects add to the verdict."""
    if not (spreads := population.spreads):
        return []
    what = "the habitat coefficients" if population.effects.all_habitat else ", ".join(spreads)
    lines = [
        f"Random effects: {what} may vary between animals. The estimates are those of the median "
        "animal, and animal-effects.csv has each one's own. The intervals by steps alone are those "
        "of the pooled fit, which random = [] under [model] gives."
    ]
    if not population.fit.converged:
        return lines
    if clear := [name for name, it in spreads.items() if it.lower]:
        lines.append(f"The animals clearly differ in {', '.join(clear)}.")
    if alike := [name for name in spreads if name not in clear]:
        which = alike[0] if len(alike) == 1 else "the others" if clear else "any of them"
        lines.append(f"The data do not show that the animals differ in {which}.")
    design = population.effects.design
    informations = np.einsum("ij,aik,kj->ja", design, population.quadratics.curvatures, design)
    counts = zip(spreads, map(animals_that_count, informations), strict=True)
    if rare := [name for name, count in counts if count < FEWEST]:
        lines.append(
            f"Nearly all that the data say of {', '.join(rare)} comes from one or two animals, so "
            "there the estimates do not describe a population."
        )
    return lines
