"""One point of the parameter space, sorted by the strata that an animal's steps are in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rovedist.model.grid import Floats, Ints
from rovedist.model.kernels.habitat import terms_of
from rovedist.model.parameters import HABITAT, TABLE, Parameters, base_of, value_at
from rovedist.model.route import covariate_names
from rovedist.model.spec import ModelSpec


class Strata(NamedTuple):
    """`parameters` are the plain ones of each stratum and state, one after another.

    The arrays are as in `Steps`. `distinct_kernels` has the
    step_rate, step_shape and persistence that `kernels` refers to.
    """

    parameters: list[Parameters]
    coefficients: Floats
    steady: Floats
    dated: Floats
    kernels: Ints
    baselines: Floats
    distinct_kernels: tuple[tuple[float, float, float], ...]

    @classmethod
    def of(cls, spec: ModelSpec, point: Parameters, firsts: Sequence[int], states: int) -> "Strata":
        """`firsts` index `spec.strata`, in the first state."""
        strata = [spec.strata[first + state] for first in firsts for state in range(states)]
        each = _parameters_at(spec, point, strata)
        terms, covariates = terms_of(spec, point), [None, *covariate_names(spec)]
        coefficients = np.zeros((len(firsts), len(covariates), len(terms)))
        for own, p in zip(coefficients, each[::states], strict=True):
            for index, (name, term) in enumerate(terms.items()):
                value = getattr(p, name) if name in TABLE else p.habitat.get(term.name, 0.0)
                own[covariates.index(term.covariate), index] = value
        moves = [(p.step_rate, p.step_shape, p.persistence or 0.0) for p in each]
        distinct = tuple(dict.fromkeys(moves))
        kernels = np.array([distinct.index(it) for it in moves]).reshape(-1, states)
        baselines = np.array([p.baseline for p in each], float).reshape(-1, states)
        changes = [not t.covariate and spec.varies(t, point) for t in terms.values()]
        dated = coefficients[:, 0] * np.array(changes, bool)
        return cls(
            each, coefficients, coefficients[:, 0] - dated, dated, kernels, baselines, distinct
        )

    @property
    def finest(self) -> Parameters:
        """Those with the least baseline, beside which faint memory counts the most."""
        return min(self.parameters, key=lambda p: p.baseline)


def _parameters_at(
    spec: ModelSpec, point: Parameters, strata: Sequence[dict[str, str]]
) -> list[Parameters]:
    """As `spec.parameters_at`, but in a time that does not grow with the number of levels."""
    if not spec.factors:
        return [point] * len(strata)
    values, found = point.values(), []
    given = set(map(base_of, values))
    for levels in strata:
        bases = [*TABLE, *(HABITAT + term.name for term in spec.terms_at(levels))]
        own = {base: values.get(spec.name_at(base, levels)) for base in bases if base in given}
        own |= {base: value_at(values, base, levels) for base, it in own.items() if it is None}
        plain = {base: value for base, value in own.items() if value is not None}
        found.append(Parameters.from_values(plain, point.learning))
    return found
