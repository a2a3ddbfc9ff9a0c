"""A population that was fitted from the run's pooled fit."""

from rovedist.inference.laplace import Quadratics
from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.population import Population
from rovedist.store.arrays import put, read
from rovedist.store.metadata import POPULATION
from rovedist.store.run import Run

_DIMENSIONS = (
    ["animal", "parameter"],
    ["animal"],
    ["animal", "parameter"],
    ["animal", "parameter", "other_parameter"],
)


def save_population(run: Run, population: Population, path: str = POPULATION) -> None:
    """The attributes come last, and mark the group whole."""
    run.discard(path)
    group = run.root.require_group(path)
    for name, rows, dims in zip(
        Quadratics._fields, population.quadratics, _DIMENSIONS, strict=True
    ):
        put(group, name, rows, dims)
    spreads = [[name, it.to_json()] for name, it in population.spreads.items()]
    run.note(path, loglik=run.finished_fit().loglik, fit=population.fit.to_json(), spreads=spreads)


def population_of(run: Run, path: str = POPULATION) -> Population | None:
    """That of the run's present fit, if there is one."""
    notes = run.notes(path)
    if not run.belongs_to_fit(notes):
        return None
    return Population(
        Fit.from_json(notes["fit"]),
        {name: Estimate.from_json(it) for name, it in notes["spreads"]},
        Quadratics(*(read(run.root, f"{path}/{name}") for name in Quadratics._fields)),
    )
