"""A step's log-likelihood, from the chosen cell's weight and the two parts of its normaliser."""

import math

from rovedist.model.grid import Floats
from rovedist.model.kernels.direct_sum import HabitatSums
from rovedist.model.kernels.inputs import BASELINE, TERMS
from rovedist.model.kernels.jit import kernel
from rovedist.model.kernels.normaliser_memory import MemorySums


@kernel
def step_logliks(
    shared: HabitatSums, animal: MemorySums, log_baseline: float, steps: Floats, scores: Floats
) -> None:
    """Fill in each step's log-likelihood, and its derivatives if `scores` has columns."""
    for step in range(len(steps)):
        log_plain = log_baseline + shared.logs[step]
        level = max(log_plain, animal.log_unit[step])
        plain, unit = math.exp(log_plain - level), math.exp(animal.log_unit[step] - level)
        # Memory only adds weight. Saying so keeps rounding from ever giving a NaN.
        whole = max(plain + unit * animal.share[step], plain, 1e-300)
        steps[step] = animal.log_chosen[step] - level - math.log(whole)
        for i in range(scores.shape[1]):
            score = animal.chosen_gradient[step, i] - unit / whole * animal.share_gradient[step, i]
            if i < BASELINE or i >= TERMS:
                score -= plain / whole * shared.gradient[step, i if i < TERMS else i - TERMS + 2]
            elif i == BASELINE:
                score -= plain / whole
            scores[step, i] = score
