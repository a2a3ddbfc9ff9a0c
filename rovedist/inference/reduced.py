"""The reduced models of the paper's Table 1, and a rival with a fixed home range."""

import math
from collections.abc import Mapping, Sequence

from rovedist.model.parameters import HABITAT, Learning
from rovedist.model.spec import ModelSpec

FULL, NO_MEMORY, FIXED_CENTRE = "full", "no-memory", "fixed-centre"
CENTRE_PULL = ("centre_distance", "centre_distance_squared")
"""What the fixed-centre rival has in place of memory."""
NO_LEARNING = {"reference_learning": 0.0, "working_learning": 0.0}


def is_nested(spec: ModelSpec, fixed: Mapping[str, float]) -> bool:
    """Whether the study's own fixed values and bounds allow these values."""
    spans = dict(spec.bounds) | {name: (value, value) for name, value in spec.fixed.items()}
    return all(spans[name][0] <= fixed[name] <= spans[name][1] for name in fixed.keys() & spans)


def reductions(
    learning: Learning, layers: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, float]]:
    """What each reduced model fixes. `layers` gives the habitat terms of each layer."""
    table = {
        NO_MEMORY: NO_LEARNING,
        "no-working-memory": {"working_learning": 0.0},
        "no-spatial-learning": {"reference_falloff": math.inf, "working_falloff": math.inf},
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
