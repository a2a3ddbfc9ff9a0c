"""The table of the model's parameters, and one point of it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache, lru_cache
from itertools import product
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeVar

Held = TypeVar("Held")
Learning = Literal["saturating", "linear"]
Memory = Literal["reference", "working", "lasting"]
Edge = Literal["barrier", "open"]
Scale = Literal["log", "shifted_log", "linear", "logit"]
TRAITS = ("learning", "decay", "falloff")
HABITAT = "habitat."
"""Prefix of a habitat coefficient's name, as in `habitat.slope^2`."""

STATE = "state"
"""The factor of the hidden states."""

MAX_COEFFICIENT = 1e6
MAX_CONTRAST = 1e9
"""Largest learning rate over baseline at which the memories can be subtracted accurately."""


@dataclass(frozen=True)
class Scales:
    """The sizes in a study that default bounds and starts follow from. Distances are in metres.

    `length` counts the intervals of the longest track, `radius` is the root mean squared distance
    of the fixes from their animal's centre, and `terms` has each habitat term's spread.
    """

    cell: float
    max_step: float
    max_learning_distance: float
    mean_step: float
    median_step: float
    radius: float
    length: int
    learning: Learning
    terms: Mapping[str, float]


class Bounds(NamedTuple):
    """The range in which a parameter is searched, and where the search starts.

    A swarm starts around `start`, `spread` apart on the parameter's scale. `arbitrary` says of each
    bound whether it merely ends the search and has no meaning. A linear scale is `value * unit`,
    and a shifted logarithm `log(value + unit)`.
    """

    low: float
    high: float
    start: float
    spread: float
    unit: float = 0.0
    arbitrary: tuple[bool, bool] = (True, True)


@dataclass(frozen=True)
class Parameter:
    """A row of the table.

    The likelihood's gradient is by the logarithm of a parameter on the "log" scale, and by the
    value of any other. `term` makes it the coefficient of a (band, power) in the habitat score,
    where a negative band is one that kernels/habitat.py computes. An `optional` one is only in
    the rival models that ask for it, and one with `needs` only in a ModelSpec that has that option.

    The remaining columns tell a search of the likelihood's shape. `memory` is the memory map that
    the parameter belongs to. A `weight` is the size of one part of a cell's weight: the baseline,
    or a memory's learning rate. Their ratios are far better known than their common scale, so they
    lie on a ridge. `at_most` and `at_least` name a parameter that limits this one, and to which it
    gives way; where all those gaps close, two memories cancel. With `state_starts` it differs
    between the hidden states, whose searches start at these multiples of the usual value.
    """

    name: str
    meaning: str
    unit: str
    scale: Scale
    domain: tuple[float, float]
    bounds: Callable[[Scales], Bounds]
    term: tuple[int, int] | None = None
    optional: bool = False
    needs: str | None = None
    memory: str | None = None
    weight: bool = False
    at_most: str | None = None
    at_least: str | None = None
    state_starts: tuple[float, float] | None = None

    @property
    def is_learning_rate(self) -> bool:
        """Whether it is the weight of a memory, which is absent where this is 0."""
        return self.weight and self.memory is not None

    @property
    def is_baseline(self) -> bool:
        """Whether it is the weight that the memories are added to."""
        return self.weight and self.memory is None

    @property
    def limited_by(self) -> str | None:
        return self.at_most or self.at_least


def _row(default: Any, *columns: Any, **more: Any) -> Any:
    return field(default=default, metadata={"row": Parameter("", *columns, **more)})


def _learning(share: float) -> Callable[[Scales], Bounds]:
    def bounds(s: Scales) -> Bounds:
        if s.learning == "linear":
            return Bounds(1e-7, 1e6, 10.0 * share, 1.2)
        return Bounds(1e-9, 1.0, 0.05 * share, 1.2, arbitrary=(True, False))

    return bounds


def _decay(start: float, spread: float) -> Callable[[Scales], Bounds]:
    return lambda s: Bounds(0.0, 1.0, start, spread, 0.1 / s.length, (False, False))


def _falloff(times: float) -> Callable[[Scales], Bounds]:
    def bounds(s: Scales) -> Bounds:
        near = 1 / max(s.cell, s.median_step)
        widest = min(0.1 / max(s.max_learning_distance, s.cell), near)
        return Bounds(widest, 20 / s.cell, times * near, 0.7)

    return bounds


def _step_rate(s: Scales) -> Bounds:
    return Bounds(1e-6 / s.max_step, 100 / s.cell, 0.5 / max(s.mean_step, s.cell), 0.7)


def _centre_distance(power: int) -> Callable[[Scales], Bounds]:
    def bounds(s: Scales) -> Bounds:
        unit = (max(s.radius, s.cell) / 1000) ** power
        return Bounds(-30 / unit, 0.0, -0.05 / unit, 0.25, unit, (True, False))

    return bounds


_RATE, _SHARE, _ANY = (0.0, MAX_CONTRAST), (0.0, 1.0), (0.0, math.inf)
_NOT_POSITIVE, _ALIKE = (-1e12, 0.0), (1.0, 1.0)
TO_CENTRE = -1
"""The band of kilometres from the animal's own centre."""


@dataclass(frozen=True)
class Parameters:
    """One point of the model. The fields that are numbers are the rows of the table.

    A memory whose learning rate is 0 is absent. `habitat` maps a term's name to its coefficient,
    and a term that is left out is 0. `by_level` has the values that hold for one level of a factor,
    under names such as `reference_decay[sex=f]`. Without `stay` there is one state.
    """

    # fmt: off
    # default, meaning, unit, scale, domain, bounds and start
    step_rate: float = _row(
        MISSING, "The inverse scale of step lengths", "per m", "log", (0.0, 1e3), _step_rate,
        state_starts=(2.0, 0.5))  # states that start alike would stay alike
    step_shape: float = _row(
        MISSING, "The Weibull shape of step lengths", "", "log", (0.01, 20.0),
        lambda s: Bounds(0.1, 10.0, 1.0, 0.25), state_starts=_ALIKE)
    baseline: float = _row(
        1.0, "The weight of a cell that is not remembered", "", "log", (1e-12, 1e12),
        lambda s: Bounds(1e-7, 100.0, 0.005, 1.5), weight=True, state_starts=_ALIKE)
    reference_learning: float = _row(
        0.0, "What a visit adds to reference memory", "per interval", "log", _RATE, _learning(1),
        memory="reference", weight=True)
    reference_decay: float = _row(
        0.0, "The share of reference memory that fades", "per interval", "shifted_log", _SHARE,
        _decay(0.02, 1.2), memory="reference")
    reference_falloff: float = _row(
        math.inf, "How reference learning falls with distance", "per m", "log", _ANY, _falloff(1),
        memory="reference")
    working_learning: float = _row(
        0.0, "What a visit adds to working memory", "per interval", "log", _RATE, _learning(0.5),
        memory="working", weight=True, at_most="reference_learning")
    working_decay: float = _row(
        1.0, "The share of working memory that fades", "per interval", "shifted_log", _SHARE,
        _decay(0.5, 0.8), memory="working", at_least="reference_decay")
    working_falloff: float = _row(
        math.inf, "How working learning falls with distance", "per m", "log", _ANY, _falloff(2),
        memory="working", at_least="reference_falloff")
    habitat: Mapping[str, float] = field(default_factory=dict)
    learning: Learning = "saturating"
    lasting_learning: float = _row(
        0.0, "What a visit adds to lasting memory", "per interval", "log", _RATE, _learning(0.05),
        needs="may_last", memory="lasting", weight=True)
    lasting_falloff: float = _row(
        math.inf, "How lasting learning falls with distance", "per m", "log", _ANY, _falloff(1),
        needs="may_last", memory="lasting")
    centre_distance: float | None = _row(
        None, "Selection for distance from the animal's centre", "per km", "linear", _NOT_POSITIVE,
        _centre_distance(1), term=(TO_CENTRE, 1), optional=True)
    centre_distance_squared: float | None = _row(
        None, "Selection for the square of that distance", "per km²", "linear", _NOT_POSITIVE,
        _centre_distance(2), term=(TO_CENTRE, 2), optional=True)
    persistence: float | None = _row(
        None, "Selection for the cosine of the turning angle", "", "linear", (-100.0, 100.0),
        lambda s: Bounds(-15.0, 15.0, 0.0, 0.3, 1.0), needs="turning", state_starts=_ALIKE)
    stay: float | None = _row(
        None, "The chance of keeping a state for one interval", "", "logit", _SHARE,
        lambda s: Bounds(1e-3, 1 - 1e-5, 0.9, 0.7), needs="two_states", state_starts=_ALIKE)
    mean_maps: float | None = _row(
        None, "1 if each dated layer is replaced by its mean", "", "linear", _SHARE,
        lambda s: Bounds(0.0, 1.0, 1.0, 0.0, 1.0), optional=True, needs="dated")
    by_level: Mapping[str, float] = field(default_factory=dict)
    # fmt: on

    @classmethod
    def from_values(cls, values: Mapping[str, float], learning: Learning) -> "Parameters":
        """The point with these values, by flat names such as `habitat.slope` and
        `step_rate[night=true]`.
        """
        varying = {base_of(name) for name in values if "[" in name}
        by_level = {n: float(value) for n, value in values.items() if base_of(n) in varying}
        plain: dict[str, Any] = {base_of(name): float(value) for name, value in values.items()}
        habitat = {n.removeprefix(HABITAT): v for n, v in plain.items() if n.startswith(HABITAT)}
        rows = {name: value for name, value in plain.items() if name in TABLE}
        return cls(**rows, habitat=habitat, learning=learning, by_level=by_level)

    def values(self) -> dict[str, float]:
        """The flat names and values, without those of an absent memory."""
        absent = {TABLE[rate].memory for rate in LEARNING_RATES if not getattr(self, rate)}
        plain = {
            name: getattr(self, name) for name, row in TABLE.items() if row.memory not in absent
        }
        plain |= {HABITAT + term: value for term, value in self.habitat.items()}
        varying = set(map(base_of, self.by_level))
        common = {n: v for n, v in plain.items() if v is not None and n not in varying}
        return common | dict(self.by_level)

    def each(self, base: str) -> list[float]:
        """A parameter's values at all its levels."""
        found = [value for name, value in self.by_level.items() if base_of(name) == base]
        return found or [getattr(self, base)]

    @property
    def has_memory(self) -> bool:
        return any(getattr(self, rate) for rate in LEARNING_RATES)

    @property
    def has_states(self) -> bool:
        return self.stay is not None

    def memory(self, memory: str) -> tuple[float, float, float]:
        """The learning rate, decay rate and falloff of a memory; 0 for any that has no row."""
        learning, decay, falloff = (getattr(self, f"{memory}_{trait}", 0.0) for trait in TRAITS)
        return learning, decay, falloff


TABLE: dict[str, Parameter] = {
    it.name: replace(it.metadata["row"], name=it.name) for it in fields(Parameters) if it.metadata
}
REQUIRED = [it.name for it in fields(Parameters) if it.metadata and it.default is MISSING]
MEMORIES = tuple(dict.fromkeys(row.memory for row in TABLE.values() if row.memory))
LASTING = "lasting"
"""The memory that never fades."""
PAPER_MEMORIES = tuple(memory for memory in MEMORIES if memory != LASTING)
LEARNING_RATES = tuple(name for name, row in TABLE.items() if row.is_learning_rate)
BY_STATE = tuple(name for name, row in TABLE.items() if row.state_starts)
"""The parameters that the hidden states differ in."""
ORDERED = tuple(
    (name, limit) if row.at_most else (limit, name)
    for name, row in TABLE.items()
    if (limit := row.limited_by)
)
"""(smaller, larger) pairs. They keep reference memory at or above working memory."""


@cache
def row_of(name: str) -> Parameter:
    """The row of a flat name. All habitat coefficients have the same one, but for their spread."""
    base = base_of(name)
    if base in TABLE:
        return replace(TABLE[base], name=name)
    term = base.removeprefix(HABITAT)

    def bounds(s: Scales) -> Bounds:
        return Bounds(-30 / s.terms[term], 30 / s.terms[term], 0.0, 0.25, s.terms[term])

    domain = -MAX_COEFFICIENT, MAX_COEFFICIENT
    return Parameter(name, f"Selection for {term}", "", "linear", domain, bounds)


def domain(name: str, learning: Learning) -> tuple[float, float]:
    """The smallest and largest value that a parameter can take."""
    found = row_of(name).domain
    return _SHARE if found == _RATE and learning == "saturating" else found


@cache
def base_of(name: str) -> str:
    """A flat name without its levels: `reference_decay`, of `reference_decay[sex=f]`."""
    return name.partition("[")[0]


@cache
def levels_of(name: str) -> Mapping[str, str]:
    """The levels in a flat name: `{"sex": "f"}`, of `reference_decay[sex=f]`."""
    inside = name.partition("[")[2].removesuffix("]")
    return dict(pair.split("=", 1) for pair in inside.split(",") if "=" in pair)


def with_levels(base: str, levels: Mapping[str, str]) -> str:
    """The flat name at these levels, with the factors in alphabetical order."""
    inside = ",".join(f"{name}={levels[name]}" for name in sorted(levels, key=str.casefold))
    return f"{base}[{inside}]" if inside else base


def agree(levels: Mapping[str, str], others: Mapping[str, str]) -> bool:
    """Whether one step can be at both these sets of levels."""
    return all(others.get(factor, level) == level for factor, level in levels.items())


@lru_cache(maxsize=4096)
def _names_at(names: tuple[str, ...], levels: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    agreeing = [name for name in names if agree(levels_of(name), dict(levels))]
    by_detail = sorted(agreeing, key=lambda name: -len(levels_of(name)))
    return {base_of(name): name for name in reversed(by_detail)}


def values_at(values: Mapping[str, Held], levels: Mapping[str, str]) -> dict[str, Held]:
    """Each parameter's value at these levels: that under the name which shares most of them."""
    names = _names_at(tuple(values), tuple(levels.items()))
    return {base: values[name] for base, name in names.items()}


def value_at(values: Mapping[str, Held], base: str, levels: Mapping[str, str]) -> Held | None:
    """One parameter's value among `values_at`, if it has one."""
    name = _names_at(tuple(values), tuple(levels.items())).get(base)
    return None if name is None else values[name]


def log_mean_step(p: Parameters) -> float:
    """The log of the mean step of the movement kernel alone, in metres."""
    return math.lgamma(1 + 1 / p.step_shape) - math.log(p.step_rate) if p.step_rate else math.inf


def log_mean_step_in(p: Parameters, state: str) -> float:
    """`log_mean_step` in a hidden state, averaged over the levels of any other factors."""
    rates, shapes = (
        [v for n, v in p.by_level.items() if base_of(n) == base and levels_of(n)[STATE] == state]
        for base in ("step_rate", "step_shape")
    )
    return fmean(log_mean_step(Parameters(rate, shape)) for rate in rates for shape in shapes)


def contrast(values: Iterable[tuple[str, float]]) -> float:
    """Among these named values, the largest learning rate of the memories that are subtracted from
    each other, over the smallest baseline."""
    rows = [(row_of(name), value) for name, value in values]
    ordered = {name for pair in ORDERED for name in pair}
    rates = [value for row, value in rows if row.weight and base_of(row.name) in ordered]
    return max(rates, default=0.0) / min(value for row, value in rows if row.is_baseline)


def ordered_pairs(names: Iterable[str]) -> Sequence[tuple[str, str]]:
    """The (smaller, larger) pairs among these names, within each level."""
    return _ordered_pairs(tuple(names))


@lru_cache(maxsize=256)
def _ordered_pairs(names: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    return tuple(
        (a, b)
        for pair in ORDERED
        for a, b in product(*([it for it in names if base_of(it) == base] for base in pair))
        if agree(levels_of(a), levels_of(b))
    )
