"""The one description of a model. Searches, gradients, files, tables and figures follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from rovedist.errors import InputError
from rovedist.model.conditions import Conditions
from rovedist.model.grid import Ints, reach_of
from rovedist.model.parameters import (
    HABITAT,
    LASTING,
    MAX_CONTRAST,
    MEMORIES,
    ORDERED,
    PAPER_MEMORIES,
    STATE,
    TABLE,
    Edge,
    Learning,
    Parameters,
    base_of,
    domain,
    levels_of,
    row_of,
    values_at,
    with_levels,
)


@dataclass(frozen=True)
class Term:
    """A habitat term: one band of the landscape raised to a whole power, such as `slope^2`.

    It is multiplied by an `other` band, and by a track's `covariate`. `mean` is the average of
    the bands' product near the tracks, which stands for land without data at an open edge. With
    `when`, a factor and one of its levels, it counts only for the steps at that level.
    """

    name: str
    band: int
    power: int = 1
    mean: float = 0.0
    when: tuple[str, str] | None = None
    covariate: str | None = None
    other: int | None = None

    @property
    def bands(self) -> tuple[int, ...]:
        return (self.band,) if self.other is None else (self.band, self.other)


@dataclass(frozen=True)
class Factor:
    """Sorts steps into `levels`, by animal or by time; `Conditions.levels` has each step's index.

    Each of `parameters` has a value for each level. Those of the memories may vary only by animal.
    """

    name: str
    levels: tuple[str, ...]
    parameters: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelSpec:
    """A study's model: its options, habitat terms, factors and constraints.

    Distances are in metres. `fixed` and `bounds` go by flat name, as in `habitat.slope`. Land
    without data is a barrier unless `edge` is "open". `bias_correction` says whether a fit corrects
    its estimates for missed fixes. For both, None says that the user did not choose. With
    `choose_burn_in`, a fit chooses the burn-in, and with `choose_memories` whether to add lasting
    memory. The `dated` bands have a map for each date. Two hidden states are the last of the
    `factors`. The `random` parameters vary between animals.
    """

    cell: float
    max_step: float
    max_learning_distance: float
    terms: tuple[Term, ...] = ()
    learning: Learning = "saturating"
    memories: tuple[str, ...] = PAPER_MEMORIES
    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    factors: tuple[Factor, ...] = ()
    edge: Edge | None = None
    bias_correction: bool | None = None
    choose_burn_in: bool = False
    turning: bool = False
    dated: tuple[int, ...] = ()
    random: tuple[str, ...] = ()
    choose_memories: bool = False

    @property
    def two_states(self) -> bool:
        return any(factor.name == STATE for factor in self.factors)

    @property
    def lasting_is_chosen(self) -> bool:
        """Whether it is for a fit to choose if lasting memory joins the paper's two."""
        return self.choose_memories and {*PAPER_MEMORIES} <= {*self.memories}

    @property
    def may_last(self) -> bool:
        """Whether the model has lasting memory, or a fit may try it."""
        return LASTING in self.memories or self.lasting_is_chosen

    @property
    def mapped_memories(self) -> tuple[str, ...]:
        """Those that a run has maps of. The paper's two are always there, if only as zeros."""
        return MEMORIES if LASTING in self.memories else PAPER_MEMORIES

    @property
    def observed_factors(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.name != STATE]

    @property
    def step_reach(self) -> int:
        return reach_of(self.max_step, self.cell)

    @property
    def learning_reach(self) -> int:
        return reach_of(self.max_learning_distance, self.cell)

    @cached_property
    def names(self) -> list[str]:
        """Every parameter's flat name, in the order of gradients and of tables."""
        return [name for base in self.bases for name in self.names_of(base)]

    @cached_property
    def bases(self) -> list[str]:
        """The parameters' names without their levels."""
        rows = [name for name, row in TABLE.items() if not row.needs or getattr(self, row.needs)]
        return [*rows, *(HABITAT + term.name for term in self.terms)]

    def names_of(self, base: str) -> list[str]:
        """A parameter's flat names, one for each of its levels."""
        return [with_levels(base, at) for at in combinations(self.factors_of(base))]

    def factors_of(self, *bases: str) -> list[Factor]:
        """The factors that any of these parameters differs by."""
        return [factor for factor in self.factors if set(bases) & set(factor.parameters)]

    @cached_property
    def strata(self) -> list[dict[str, str]]:
        """Each combination of the factors' levels; one empty one if there are no factors."""
        return combinations(self.factors)

    def name_at(self, base: str, stratum: Mapping[str, str]) -> str:
        """The flat name under which a parameter holds for the steps of a stratum."""
        return with_levels(base, {it.name: stratum[it.name] for it in self.factors_of(base)})

    def strata_of(self, conditions: Conditions, length: int) -> Ints:
        """Each time's index in `strata`, in the first state. That of the second is one more."""
        found = np.zeros(length, np.int64)
        for factor in self.factors:
            found *= len(factor.levels)
            found += 0 if factor.name == STATE else conditions.levels[factor.name]
        return found

    def terms_at(self, stratum: Mapping[str, str]) -> list[Term]:
        return [term for term in self.terms if not term.when or term.when in stratum.items()]

    def parameters_at(self, parameters: Parameters, stratum: Mapping[str, str]) -> Parameters:
        """The values that hold for the steps of a stratum, with nothing left that varies."""
        if not self.factors:
            return parameters
        values = values_at(parameters.values(), stratum)
        bases = [*TABLE, *(HABITAT + term.name for term in self.terms_at(stratum))]
        given = {base: values[base] for base in bases if base in values}
        return Parameters.from_values(given, parameters.learning)

    def varies(self, term: Term, parameters: Parameters) -> bool:
        """Whether a term differs between the steps of one stratum."""
        is_dated = not parameters.mean_maps and not set(term.bands).isdisjoint(self.dated)
        return bool(term.covariate or is_dated)

    @cached_property
    def _accepted_names(self) -> list[str]:
        """The names that a point may have. It may have any memory, whichever are fitted."""
        names = replace(self, memories=MEMORIES).names
        return [name for name in names if not row_of(name).optional]

    def domain_error(self, name: str, value: float, learning: Learning) -> str | None:
        """Why `name` cannot take `value`, if it cannot."""
        known, levels = self._accepted_names, levels_of(name).items()
        if name != with_levels(base_of(name), dict(levels)) or not any(
            base_of(each) == base_of(name) and levels <= levels_of(each).items() for each in known
        ):
            return f"{name} is not a parameter of this study; choose from {', '.join(known)}"
        low, high = domain(name, learning)
        if not low <= value <= high:
            return f"{name} is {value:g}, but must lie between {low:g} and {high:g}"
        return None

    def check(self, p: Parameters) -> None:
        """Raise an InputError that lists each value which the model cannot take."""
        found = []
        for stratum in self.strata:
            at = self.parameters_at(p, stratum)
            plain = {n: getattr(at, n) for n, row in TABLE.items() if not row.optional}
            where = "".join(f", at {factor}={level}" for factor, level in stratum.items())
            found += [
                self.domain_error(name, value, p.learning)
                for name, value in (plain | p.values()).items()
                if value is not None
            ]
            found += [
                f"{smaller} must not exceed {larger}{where}, or working memory could outweigh "
                "reference memory"
                for smaller, larger in ORDERED
                if at.working_learning > 0 and plain[smaller] > plain[larger]
            ]
            if at.reference_learning > MAX_CONTRAST * at.baseline > 0:
                found.append(f"reference_learning must not exceed {MAX_CONTRAST:g} times baseline")
        if any(found):
            raise InputError("\n".join(dict.fromkeys(filter(None, found))))


def combinations(factors: Sequence[Factor]) -> list[dict[str, str]]:
    """Every combination of the factors' levels, with the last factor's changing fastest."""
    names = [factor.name for factor in factors]
    return [dict(zip(names, at, strict=True)) for at in product(*(it.levels for it in factors))]
