"""The one description of a model. Searches, gradients, files, tables and figures follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Literal

from rovedist.errors import InputError
from rovedist.model.grid import reach_of
from rovedist.model.parameters import (
    HABITAT,
    MAX_CONTRAST,
    MEMORIES,
    TABLE,
    Learning,
    Parameters,
    base_of,
    domain,
    ordered_pairs,
    row_of,
)

Edge = Literal["barrier", "open"]


@dataclass(frozen=True)
class Term:
    """A habitat term: one band of the landscape raised to a whole power, such as `slope^2`.

    `mean` is its average near the tracks, which stands for land without data at an open edge. With
    `when`, a factor and one of its levels, it counts only for the steps at that level.
    """

    name: str
    band: int
    power: int = 1
    mean: float = 0.0
    when: tuple[str, str] | None = None


@dataclass(frozen=True)
class Factor:
    """Sorts steps into `levels`, by animal or by time; `Track.levels` has each step's index.

    Each of `parameters` has a value for each level. Those of the memories may vary only by animal.
    """

    name: str
    levels: tuple[str, ...]
    parameters: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModelSpec:
    """Distances are in metres. `fixed` and `bounds` go by flat name, as in `habitat.slope`.

    Land without data is a barrier unless `edge` is "open". `bias_correction` says whether a fit
    corrects its estimates for missed fixes. For both, None says that the user did not choose. With
    `choose_burn_in`, a fit chooses the burn-in.
    """

    cell: float
    max_step: float
    max_learning_distance: float
    terms: tuple[Term, ...] = ()
    learning: Learning = "saturating"
    memories: tuple[str, ...] = MEMORIES
    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    factors: tuple[Factor, ...] = ()
    edge: Edge | None = None
    bias_correction: bool | None = None
    choose_burn_in: bool = False

    @property
    def step_reach(self) -> int:
        return reach_of(self.max_step, self.cell)

    @property
    def learning_reach(self) -> int:
        return reach_of(self.max_learning_distance, self.cell)

    @cached_property
    def names(self) -> list[str]:
        """Every parameter's flat name, in the order of gradients and of tables."""
        bases = [*TABLE, *(HABITAT + term.name for term in self.terms)]
        return list(dict.fromkeys(self.name_at(base, at) for base in bases for at in self.strata))

    @cached_property
    def strata(self) -> list[dict[str, str]]:
        """Each combination of the factors' levels; one empty one if there are no factors."""
        combinations = product(*(factor.levels for factor in self.factors))
        return [dict(zip((f.name for f in self.factors), at, strict=True)) for at in combinations]

    def name_at(self, base: str, stratum: Mapping[str, str]) -> str:
        """The flat name under which a parameter holds for the steps of a stratum."""
        factors = sorted(factor.name for factor in self.factors if base in factor.parameters)
        return f"{base}[{','.join(f'{f}={stratum[f]}' for f in factors)}]" if factors else base

    def terms_at(self, stratum: Mapping[str, str]) -> list[Term]:
        return [term for term in self.terms if not term.when or term.when in stratum.items()]

    def parameters_at(self, parameters: Parameters, stratum: Mapping[str, str]) -> Parameters:
        """The values that hold for the steps of a stratum, with nothing left that varies."""
        if not self.factors:
            return parameters
        values = parameters.values()
        bases = [*TABLE, *(HABITAT + term.name for term in self.terms_at(stratum))]
        found = {base: values.get(self.name_at(base, stratum), values.get(base)) for base in bases}
        given = {base: value for base, value in found.items() if value is not None}
        return Parameters.from_values(given, parameters.learning)

    def domain_error(self, name: str, value: float, learning: Learning) -> str | None:
        """Why `name` cannot take `value`, if it cannot."""
        known = [each for each in self.names if not row_of(each).optional]
        if name not in known and name not in map(base_of, known):
            return f"{name} is not a parameter of this study; choose from {', '.join(known)}"
        low, high = domain(name, learning)
        if not low <= value <= high:
            return f"{name} is {value:g}, but must lie between {low:g} and {high:g}"
        return None

    def check(self, p: Parameters) -> None:
        """Raise an InputError that lists each value which the model cannot take."""
        values = {n: getattr(p, n) for n, row in TABLE.items() if not row.optional} | p.values()
        found = [self.domain_error(name, value, p.learning) for name, value in values.items()]
        if p.working_learning > 0:
            found += [
                f"{smaller} must not exceed {larger}, or working memory could outweigh "
                "reference memory"
                for smaller, larger in ordered_pairs(values)
                if values[smaller] > values[larger]
            ]
        if p.reference_learning > MAX_CONTRAST * p.baseline > 0:
            found.append(f"reference_learning must not exceed {MAX_CONTRAST:g} times baseline")
        if any(found):
            raise InputError("\n".join(filter(None, found)))
