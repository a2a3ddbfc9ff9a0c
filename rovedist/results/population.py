"""A run's population, in the store."""

from typing import Any

import zarr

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
    """Write its arrays, and return its attributes."""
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
    """Whether the pooled fit and any random effects are, so that there is a population to draw
    from."""
    return run.finished_fit().converged and population_of(run).fit.converged
