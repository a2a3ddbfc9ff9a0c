"""A model's free parameters and their bounds, from the table and the study's own choices."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from rovedist.errors import InputError
from rovedist.inference.space import Axis, Space
from rovedist.model.parameters import (
    LEARNING_RATES,
    MAX_CONTRAST,
    STATE,
    TABLE,
    Scales,
    base_of,
    contrast,
    levels_of,
    ordered_pairs,
    row_of,
    value_at,
    with_levels,
)
from rovedist.model.spec import ModelSpec


def _default_axes(
    spec: ModelSpec, scales: Scales, adding: Collection[str], without: str | None
) -> dict[str, Axis]:
    """An axis for each parameter, by name, with the bounds and start of its row of the table."""
    columns: dict[str, list[int]] = {}
    for column, name in enumerate(spec.names):
        base, levels = base_of(name), {f: it for f, it in levels_of(name).items() if f != without}
        row = row_of(name)
        is_dropped = without == STATE and row.needs == "two_states"
        if (base in adding or not row.optional) and not is_dropped:
            columns.setdefault(with_levels(base, levels), []).append(column)
    axes = {}
    for name, (column, *also) in columns.items():
        row = row_of(name)
        axes[name] = axis = Axis(name, column, row.scale, *row.bounds(scales), tuple(also))
        if row.state_starts and (state := levels_of(name).get(STATE)):
            axes[name] = replace(axis, start=axis.start * row.state_starts[int(state) - 1])
    return axes


def _with_bounds(axis: Axis, low: float, high: float, cell: float) -> Axis:
    """The axis within the user's bounds.

    A log scale reaches neither 0 nor infinity; there the search ends where it has no effect.
    """
    if axis.scale == "logit":
        floor = low or min(axis.low, high / 2)
        ceiling = high if high < 1 else max(axis.high, (1 + low) / 2)
        return replace(axis, low=floor, high=ceiling, arbitrary=(floor != low, ceiling != high))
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

    for smaller, larger in ordered_pairs([*axes, *fixed]):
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


def _absent_memories(spec: ModelSpec, fixed: Mapping[str, float]) -> set[str | None]:
    """Those that the study leaves out, that learn nothing, or that one of those limits."""
    absent: set[str | None] = set()
    for row in (TABLE[rate] for rate in LEARNING_RATES):
        limit_is_absent = row.at_most and TABLE[row.at_most].memory in absent
        if row.memory not in spec.memories or fixed.get(row.name) == 0 or limit_is_absent:
            absent.add(row.memory)
    return absent


def search_space(
    spec: ModelSpec,
    scales: Scales,
    fixing: Mapping[str, float] = {},
    adding: Collection[str] = (),
    without: str | None = None,
) -> Space:
    """The free parameters of the study's model, or of a variant of it.

    A variant is `fixing` further values, `adding` optional parameters, or goes `without` a factor,
    whose levels then share their values.
    """
    axes, chosen, fixed = _default_axes(spec, scales, adding, without), {**spec.fixed, **fixing}, {}
    for name in axes:
        for given in (spec.fixed, fixing):
            if (value := value_at(given, base_of(name), levels_of(name))) is not None:
                fixed[name] = value
        if bounds := value_at(spec.bounds, base_of(name), levels_of(name)):
            axes[name] = _with_bounds(axes[name], *bounds, scales.cell)
    absent = _absent_memories(spec, chosen)
    for name in [name for name in axes if row_of(name).memory in absent]:
        del axes[name]
        fixed.pop(name, None)

    baselines = [name for name in axes if row_of(name).is_baseline]
    if not any(row_of(name).is_learning_rate for name in axes):
        fixed |= dict.fromkeys(baselines, 1.0)
    elif spec.learning == "linear":
        # Only the ratios to the learning rates count, so the first baseline is 1.
        fixed[baselines[0]] = 1.0
        axes |= {
            name: replace(axes[name], low=1e-3, high=1e3, start=1.0)
            for name in baselines
            if axes[name].arbitrary == (True, True)
        }
    axes = {name: axis for name, axis in axes.items() if name not in fixed}
    _order(axes, fixed)
    ends = [(name, end) for name, axis in axes.items() for end in (axis.low, axis.high)]
    if contrast([*fixed.items(), *ends]) > MAX_CONTRAST:
        raise InputError(
            f"reference_learning may not reach {MAX_CONTRAST:g} times baseline. Raise baseline "
            "under [model.fixed] or [model.bounds], or lower reference_learning's upper bound."
        )
    return Space(tuple(axes.values()), fixed, spec.learning)
