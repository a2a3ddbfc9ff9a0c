"""Numbering the hidden states from the shorter steps to the longer."""

from rovedist.inference.space import Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import (
    STATE,
    base_of,
    levels_of,
    log_mean_step_in,
    row_of,
    with_levels,
)


def _in_other_state(name: str) -> str:
    """A parameter's flat name with the two states exchanged."""
    levels = dict(levels_of(name))
    if STATE in levels:
        levels[STATE] = "2" if levels[STATE] == "1" else "1"
    return with_levels(base_of(name), levels)


def in_order(space: Space, x: Floats) -> Floats:
    """The same model with its states swapped, or `x` itself if they are in order.

    The user's fixed values and bounds may tell the states apart, and then those number them.
    """
    parameters = space.parameters(x)
    if not parameters.has_states:
        return x
    # Under linear learning a baseline is fixed only to set the unit of the weights.
    baselines = [it for it in (*space.fixed, *space.names) if row_of(it).is_baseline]
    units = baselines if space.learning == "linear" else []
    spans = {it.name: (it.low, it.high) for it in space.axes}
    spans |= {name: (value, value) for name, value in space.fixed.items()}
    if any(spans[it] != spans[_in_other_state(it)] for it in spans if it not in units):
        return x
    if log_mean_step_in(parameters, "1") <= log_mean_step_in(parameters, "2"):
        return x
    swapped = {_in_other_state(name): value for name, value in parameters.values().items()}
    if units:
        unit = swapped[units[0]]
        swapped |= {name: value / unit for name, value in swapped.items() if row_of(name).weight}
    return space.point(swapped)
