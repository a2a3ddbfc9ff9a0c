"""Folds, the refits without them, and the jackknife from those."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.cluster.pool import InProcess
from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.refits import informing_animals, refit_without_each
from rovedist.inference.estimate import FINE
from rovedist.inference.jackknife import between_animals, informing_folds, split_into_folds
from rovedist.inference.maximise import maximise
from rovedist.inference.outcome import Estimate, Fit
from rovedist.inference.space import Axis
from rovedist.store.run import Run


@given(st.integers(1, 300), st.integers(0, 20), st.integers(0, 100))
def test_folds_are_even_and_part_the_animals_of_a_rare_level(count, rare, seed):
    of_rare_level = np.random.default_rng(seed).permutation(count) < rare
    informs = np.array([np.full(count, True), of_rare_level, ~of_rare_level])
    folds = split_into_folds(informs, seed)
    assert sorted(animal for fold in folds for animal in fold) == [*range(count)]
    assert len(folds) == min(count, 20) and np.ptp([*map(len, folds)]) <= 1
    assert informing_folds(informs, folds)[1] == of_rare_level.sum()


@pytest.mark.parametrize("count", [20, 23, 30, 200])
def test_the_jackknife_of_folds_covers_a_mean(count):
    rng, folds = np.random.default_rng(count), split_into_folds(np.full((1, count), True), 1)
    axis = Axis("habitat.x", 0, "linear", -30.0, 30.0, 0.0, 1.0, 1.0)
    kernel = {name: Estimate(1.0, status="fixed") for name in ("step_rate", "step_shape")}
    covered, halves = [], []
    for values in rng.normal(size=(1000, count)):
        estimates = kernel | {axis.name: Estimate(values.mean(), status="determined")}
        fit = Fit("saturating", 0.0, True, 0.0, estimates, (axis,), [[1.0]])
        refits = np.array([[(values.sum() - values[it].sum()) / (count - len(it))] for it in folds])
        sizes = [*map(len, folds)]
        (found,) = between_animals(fit, fit.space, refits, np.array([20]), sizes).values()
        covered.append(found.lower < 0 < found.upper)
        halves.append((found.upper - found.lower) / 2)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)
    assert np.mean(np.square(halves)) == pytest.approx(2.093**2 / count, rel=0.04)


def test_a_refit_ends_at_the_optimum_of_the_others_and_takes_fewer_evaluations(small_run):
    run = Run(small_run)
    pooled, quick, plain = run.finished_fit(), *(Evaluator(run, InProcess()) for _ in range(2))
    space, folds = pooled.space, [[0], [1], [2]]
    informs = informing_animals(run.study, space)
    refits = quick.solve(refit_without_each(space, pooled, folds, informs))
    for (animal,), refit in zip(folds, refits, strict=True):
        others = replace(space, animals=tuple({0, 1, 2} - {animal}))
        best = plain.solve(maximise(others, space.point(pooled.values), FINE))
        reached = plain.solve(others.loglik(refit.x))
        assert refit.converged and reached > best.loglik - 0.03
    assert quick.evaluations < plain.evaluations
