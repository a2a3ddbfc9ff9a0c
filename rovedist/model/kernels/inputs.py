"""One point of the parameter space, in the form that kernels take."""

from typing import NamedTuple

from rovedist.model.kernels.habitat import Habitat, terms_of
from rovedist.model.kernels.memory import LearningRule, rule
from rovedist.model.kernels.movement import Movement, movement
from rovedist.model.parameters import MEMORIES, TABLE, Parameters
from rovedist.model.spec import ModelSpec

TOLERANCE = 1e-5
"""The bound on the error of a step's log-likelihood. The shortcuts share it as follows."""
MEMORY_SHARE = 0.2
"""For each of the two memories, whose errors have opposite signs."""
HABITAT_SHARE, SKIPPING_SHARE, ROUNDING_SHARE = 0.65, 0.05, 0.1
"""Of the habitat's part of the normaliser."""
MASS_SKIPPING_SHARE, MASS_ROUNDING_SHARE = 0.3, 0.5
"""Of its other part, the remembered mass."""


_CORE = [name for name, row in TABLE.items() if not row.term and not row.needs]
BASELINE, REFERENCE, WORKING = map(
    _CORE.index, ("baseline", "reference_learning", "working_learning")
)
TERMS = len(_CORE)
"""Where these start among the kernels' derivatives."""


def kernel_names(spec: ModelSpec, parameters: Parameters) -> list[str]:
    """What the kernels' derivatives are by, in their order."""
    return [*_CORE, *terms_of(spec, parameters), *["persistence"] * spec.turning]


class KernelInputs(NamedTuple):
    movement: Movement
    habitat: Habitat
    reference: LearningRule
    working: LearningRule
    baseline: float
    tolerance: float

    @property
    def with_gradient(self) -> bool:
        return len(self.movement.gradient) > 0


def tabulate(
    parameters: Parameters,
    spec: ModelSpec,
    length: int,
    tolerance: float = TOLERANCE,
    gradient: bool = False,
) -> KernelInputs:
    """For tracks of up to `length` intervals."""
    cell, limit = float(spec.cell), float(spec.max_learning_distance)
    reference, working = (
        rule(parameters, memory, limit, cell, length, MEMORY_SHARE * tolerance, gradient)
        for memory in MEMORIES
    )
    return KernelInputs(
        movement(parameters.step_rate, parameters.step_shape, float(spec.max_step), cell, gradient),
        Habitat.of(spec, parameters),
        reference,
        working,
        float(parameters.baseline),
        tolerance,
    )
