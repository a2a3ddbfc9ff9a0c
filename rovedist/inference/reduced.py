"""The reduced models of the paper's Table 1, and a rival with a fixed home range."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rovedist.model.parameters import (
    HABITAT,
    LEARNING_RATES,
    MEMORIES,
    STATE,
    Learning,
    base_of,
    levels_of,
)

if TYPE_CHECKING:  # `status` needs the names, and goes without numpy
    from rovedist.model.spec import ModelSpec

FULL, NO_MEMORY, FIXED_CENTRE = "full", "no-memory", "fixed-centre"
RANDOM_EFFECTS = "random-effects"
"""The full model with the study's random parameters. All the others are pooled."""
NO_DATES = "no-dates"
"""The model with each dated layer's mean in place of its maps."""
RIVALS = (FIXED_CENTRE, NO_DATES)
"""Those that are no special case of the full model."""
CENTRE_PULL = ("centre_distance", "centre_distance_squared")
"""What the fixed-centre rival has in place of memory."""
NO_LEARNING = dict.fromkeys(LEARNING_RATES, 0.0)


def is_nested(spec: ModelSpec, fixed: Mapping[str, float]) -> bool:
    """Whether the study's own fixed values and bounds allow these values."""
    spans = dict(spec.bounds) | {name: (value, value) for name, value in spec.fixed.items()}
    return all(low <= fixed.get(base_of(name), low) <= high for name, (low, high) in spans.items())


def reductions(
    learning: Learning, layers: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, float]]:
    """What each reduced model fixes. `layers` gives the habitat terms of each layer."""
    table = {
        NO_MEMORY: NO_LEARNING,
        "no-working-memory": {"working_learning": 0.0},
        "no-lasting-memory": {"lasting_learning": 0.0},
        "no-spatial-learning": {f"{memory}_falloff": math.inf for memory in MEMORIES},
        "instant-learning": {"reference_learning": 1.0},
        "no-forgetting": {"reference_decay": 0.0},
        "exponential-steps": {"step_shape": 1.0},
        "no-distance-decay": {"step_rate": 0.0, "step_shape": 1.0},
        "no-habitat": {HABITAT + term: 0.0 for terms in layers.values() for term in terms},
    }
    if learning == "linear":  # memory has no ceiling that could be reached at once
        del table["instant-learning"]
    for layer, terms in layers.items():
        table[f"without-{layer}"] = {HABITAT + term: 0.0 for term in terms}
    return table


def options_left_out(
    spec: ModelSpec, layers: Sequence[str]
) -> dict[str, tuple[dict[str, float], str | None]]:
    """For each option beyond the paper's model: what its absence fixes, and the factor that goes.

    `layers` has each band's layer.
    """
    table: dict[str, tuple[dict[str, float], str | None]] = {}
    if spec.turning:
        table["no-turning"] = {"persistence": 0.0}, None
    for factor in spec.factors:
        table["one-state" if factor.name == STATE else f"without-{factor.name}"] = {}, factor.name
    for term in spec.terms:
        product = term.other is not None and f"{layers[term.band]}:{layers[term.other]}"
        if crossed := term.covariate or product or (term.when and term.when[0]):
            table.setdefault(f"without-{crossed}", ({}, None))[0][HABITAT + term.name] = 0.0
    chosen = {factor for name in (*spec.fixed, *spec.bounds) for factor in levels_of(name)}
    return {name: it for name, it in table.items() if it[1] not in chosen - {STATE}}
