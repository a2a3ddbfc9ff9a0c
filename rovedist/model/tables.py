"""What all animals share at one point of the parameter space."""

from collections.abc import Sequence
from typing import NamedTuple

from rovedist.model.atlas import Habitat
from rovedist.model.grid import Term, reach_of
from rovedist.model.memory import Rule, rule
from rovedist.model.movement import Movement, movement
from rovedist.model.parameters import HABITAT, MEMORIES, NAMES, Parameters

TOLERANCE = 1e-5
"""The bound on the error of a step's log-likelihood. The shortcuts share it as follows."""
BACKGROUND_SHARE = 0.7
SKIPPING_SHARE = 0.1
MEMORY_SHARE = 0.1
"""For each of the two memories."""

BASELINE, REFERENCE, WORKING, TERMS = 2, 3, 6, 9
"""Where these start among the derivatives, which follow `slope_names`."""


def slope_names(terms: Sequence[Term]) -> list[str]:
    """Derivatives are by the log of each parameter, but by decays and coefficients as such."""
    return [*NAMES, *(HABITAT + term.name for term in terms)]


class Geometry(NamedTuple):
    """A study's distances in metres, its habitat terms, and its longest track in intervals."""

    cell: float
    max_step: float
    max_learning_distance: float
    terms: tuple[Term, ...]
    length: int

    @property
    def step_reach(self) -> int:
        return reach_of(self.max_step, self.cell)

    @property
    def learning_reach(self) -> int:
        return reach_of(self.max_learning_distance, self.cell)


class Tables(NamedTuple):
    """The parameters in the form that kernels use."""

    movement: Movement
    habitat: Habitat
    reference: Rule
    working: Rule
    baseline: float
    tolerance: float

    @property
    def with_slopes(self) -> bool:
        return len(self.movement.slopes) > 0


def tabulate(
    parameters: Parameters, geometry: Geometry, tolerance: float = TOLERANCE, slopes: bool = False
) -> Tables:
    cell, max_step, max_learning_distance, terms, length = geometry
    reference, working = (
        rule(parameters, memory, max_learning_distance, cell, length, MEMORY_SHARE * tolerance)
        for memory in MEMORIES
    )
    return Tables(
        movement(parameters.step_rate, parameters.step_shape, max_step, cell, slopes),
        Habitat.of(terms, parameters.habitat),
        reference,
        working,
        float(parameters.baseline),
        tolerance,
    )
