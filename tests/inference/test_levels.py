"""A level for each animal, on a surface whose intervals are known."""

from dataclasses import replace

import numpy as np
import pytest

from rovedist.inference.between_animals import cluster_robust_intervals
from rovedist.inference.estimate import estimate
from rovedist.inference.population import fit_population
from rovedist.inference.search import Value
from rovedist.model.parameters import Parameters
from tests.surfaces import plane, solve


class Levels:
    """Each animal measures a shared parameter, and the sum of that and its own level's.

    The steps' information is a fifth too large. `evaluated` counts the animals' evaluations.
    """

    def __init__(self, count):
        shared, *own = plane(*[(-20.0, 20.0)] * (count + 1)).axes
        own = [replace(axis, name=f"habitat.own[site={i}]") for i, axis in enumerate(own)]
        self.space, self.evaluated = replace(plane(), axes=(shared, *own)), 0
        unit = np.eye(count + 1)
        self.designs = np.array([[2 * unit[0], 2 * (unit[0] + it)] for it in unit[1:]])
        self.measured = np.random.default_rng(count).normal(0, 3, (count, 2))

    def __call__(self, request):
        animals, given = request.animals or range(len(self.designs)), request.parameters
        each = [given] * len(animals) if isinstance(given, Parameters) else given
        self.evaluated += len(animals)
        rows = []
        for animal, values in zip(animals, map(Parameters.values, each), strict=True):
            design = self.designs[animal]
            residuals = self.measured[animal] - design @ [values[it] for it in self.space.names]
            rows.append((-residuals @ residuals / 2, residuals @ design, 1.2 * design.T @ design))
        value = Value(*map(np.array, zip(*rows, strict=True)))
        return value if request.by_animal else value.summed()

    def fit(self):
        return solve(estimate(self.space, [self.space.typical()], True, lambda *_: None), self)


def test_many_levels_get_the_exact_intervals_for_work_in_proportion_to_the_animals():
    few, many = Levels(20), Levels(60)
    for surface in (few, many):
        fit, design = surface.fit(), np.vstack(surface.designs)
        covariance = np.linalg.inv(design.T @ design)
        best, half = (
            covariance @ design.T @ surface.measured.ravel(),
            1.96 * np.diag(covariance) ** 0.5,
        )
        found = [fit.estimates[name] for name in surface.space.names]
        assert fit.converged and {it.method for it in found[1:]} == {"profile"}
        np.testing.assert_allclose(fit.matrix, covariance, atol=0.01)
        np.testing.assert_allclose([it.lower for it in found], best - half, atol=0.03)
        np.testing.assert_allclose([it.upper for it in found], best + half, atol=0.03)
    assert many.evaluated < 3.5 * few.evaluated


def test_a_population_with_many_levels_has_the_intervals_of_all_its_animals(monkeypatch):
    surface, steps = Levels(20), np.ones(20)
    pooled = solve(cluster_robust_intervals(surface.space, surface.fit(), steps), surface)

    def limits():
        found = solve(fit_population(pooled, ["habitat.0"], steps, lambda *_: None), surface)
        assert found.fit.converged and found.spreads["habitat.0"].lower > 0.5
        return np.array(
            [(it.lower, it.upper) for it in map(found.estimates.get, pooled.space.names)]
        )

    by_level = limits()
    monkeypatch.setattr("rovedist.inference.levels.MIN_LEVELS", 100)
    assert by_level == pytest.approx(limits(), abs=0.05)
