"""Default bounds and starting values, which follow the data's cell size and step lengths."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from rovedist.errors import InputError
from rovedist.inference.space import Axis, Space
from rovedist.model.parameters import HABITAT, MAX_CONTRAST, MEMORIES, NAMES, ORDERED, TRAITS
from rovedist.model.settings import Settings


@dataclass(frozen=True)
class Scales:
    """Metres of a cell and of typical steps, intervals in the longest track, each term's spread."""

    cell: float
    mean_step: float
    median_step: float
    length: int
    terms: Mapping[str, float]


def _default_axes(settings: Settings, scales: Scales) -> dict[str, Axis]:
    cell, faint = scales.cell, 0.1 / scales.length
    near = 1 / max(cell, scales.median_step)
    linear = settings.learning == "linear"
    least, most, usual = (1e-7, 1e6, 10.0) if linear else (1e-9, 1.0, 0.05)
    widest = min(0.1 / max(settings.max_learning_distance, cell), near)
    rate = 0.5 / max(scales.mean_step, cell)
    both, neither = (True, True), (False, False)
    table = {  # low, high, unit, typical, spread, arbitrary
        "step_rate": (1e-6 / settings.max_step, 100 / cell, 0.0, rate, 0.7, both),
        "step_shape": (0.1, 10.0, 0.0, 1.0, 0.25, both),
        "baseline": (1e-7, 100.0, 0.0, 0.005, 1.5, both),
        "reference_learning": (least, most, 0.0, usual, 1.2, (True, linear)),
        "reference_decay": (0.0, 1.0, faint, 0.02, 1.2, neither),
        "reference_falloff": (widest, 20 / cell, 0.0, near, 0.7, both),
        "working_learning": (least, most, 0.0, usual / 2, 1.2, (True, linear)),
        "working_decay": (0.0, 1.0, faint, 0.5, 0.8, neither),
        "working_falloff": (widest, 20 / cell, 0.0, 2 * near, 0.7, both),
    }
    axes = {name: Axis(name, column, *table[name]) for column, name in enumerate(NAMES)}
    for column, (term, spread) in enumerate(scales.terms.items(), len(NAMES)):
        name = HABITAT + term
        axes[name] = Axis(name, column, -30 / spread, 30 / spread, spread, 0.0, 0.25, both)
    return axes


def _with_bounds(axis: Axis, low: float, high: float, cell: float) -> Axis:
    """A log scale reaches neither 0 nor infinity; there the search ends where it has no effect."""
    floor = axis.low if low == 0 and not axis.linear else low
    ceiling = max(20 / cell, 2 * low) if high == math.inf else high
    floor = floor if floor < ceiling else ceiling / 1e3
    return replace(axis, low=floor, high=ceiling, arbitrary=(floor != low, ceiling != high))


def _order(axes: dict[str, Axis], fixed: dict[str, float]) -> None:
    """Narrow the bounds to what the constraints allow. Defaults give way to the user's choices."""

    def span(name: str) -> tuple[float, float]:
        return (axes[name].low, axes[name].high) if name in axes else (fixed[name], fixed[name])

    def arbitrary(name: str, side: int) -> bool:
        return name in axes and axes[name].arbitrary[side]

    for smaller, larger in ORDERED:
        if not all(name in axes or name in fixed for name in (smaller, larger)):
            continue
        if arbitrary(larger, 1) and span(smaller)[1] > span(larger)[1]:
            axes[larger] = replace(axes[larger], high=2 * span(smaller)[1])
        if arbitrary(smaller, 0) and span(larger)[0] < span(smaller)[0]:
            axes[smaller] = replace(axes[smaller], low=span(larger)[0] / 2)
        low, high = span(smaller)[0], span(larger)[1]
        if low > high:
            raise InputError(
                f"{smaller} must not exceed {larger}, but their fixed values and bounds leave "
                "no other choice. Change them under [model.fixed] or [model.bounds]."
            )
        inherited = arbitrary(smaller, 0), arbitrary(larger, 1)
        for name in sorted({smaller, larger} & set(axes)):
            axis = axes[name]
            flags = (
                inherited[0] if low > axis.low else axis.arbitrary[0],
                inherited[1] if high < axis.high else axis.arbitrary[1],
            )
            axis = replace(axis, low=max(axis.low, low), high=min(axis.high, high), arbitrary=flags)
            axes[name] = axis
            if axis.low == axis.high:
                fixed[name] = axes.pop(name).low


def search_space(settings: Settings, scales: Scales, also: Mapping[str, float] = {}) -> Space:
    """The study's model, or the reduced model in which the values `also` are fixed too."""
    axes, fixed = _default_axes(settings, scales), {**settings.fixed, **also}
    for name, (low, high) in settings.bounds.items():
        axes[name] = _with_bounds(axes[name], low, high, scales.cell)
    absent = False
    for memory in MEMORIES:
        absent |= memory not in settings.memories or fixed.get(f"{memory}_learning") == 0
        for name in (f"{memory}_{trait}" for trait in TRAITS if absent):
            del axes[name]
            fixed.pop(name, None)
    if settings.learning == "linear" or "reference_learning" not in axes:
        fixed["baseline"] = 1.0
    axes = {name: axis for name, axis in axes.items() if name not in fixed}
    _order(axes, fixed)

    most = axes["reference_learning"].high if "reference_learning" in axes else 0.0
    least = axes["baseline"].low if "baseline" in axes else fixed["baseline"]
    if max(most, fixed.get("reference_learning", 0.0)) > MAX_CONTRAST * least:
        raise InputError(
            f"reference_learning may not reach {MAX_CONTRAST:g} times baseline. Raise baseline "
            "under [model.fixed] or [model.bounds], or lower reference_learning's upper bound."
        )
    return Space(tuple(axes.values()), fixed, settings.learning)
