"""Dated layers, crossed terms, levels, turning and states, against the slow twin."""

import gc
import math
import weakref
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from rovedist.model import block_cache, route
from rovedist.model.conditions import Conditions
from rovedist.model.habitat import coefficients_of, terms_at
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import Parameters, row_of
from rovedist.model.simulator import Simulator
from rovedist.model.spec import Term
from rovedist.model.states import draw_states
from tests.model.test_simulator import corner_world, fit_p_value
from tests.reference import at_step, changing_logliks
from tests.seasons import MEANS, OPTIONS, Seasons
from tests.worlds import TERMS, TYPICAL, parameters, world

pytestmark = pytest.mark.slow

EACH_AND_ALL = [*((option,) for option in OPTIONS), OPTIONS]


def assert_matches_twin(seasons, values, learning="saturating", tolerance=1e-5):
    point = Parameters.from_values(values, learning)
    both = [seasons.likelihood().at(point, tolerance, gradient) for gradient in (True, False)]
    for animal in range(len(seasons.land.fixes)):
        expected = seasons.logliks(values, learning, animal)
        found = [it.animal(animal) for it in both]
        assert np.isfinite(expected).all() and np.isfinite(found[0].information).all()
        np.testing.assert_allclose(
            [it.steps for it in found], [expected] * 2, rtol=1e-12, atol=tolerance
        )


@settings(max_examples=120)
@given(
    st.integers(0, 999),
    parameters(),
    st.sets(st.sampled_from(OPTIONS), min_size=1),
    st.sampled_from([-1, 0.2, 4, 60]),
    st.sampled_from([20.0, 130.0, 400.0]),
)
def test_any_options_agree_with_the_twin_anywhere_in_the_domain(seed, p, options, size, max_step):
    seasons = Seasons(world(seed, max_step=max_step), options, seed)
    assert_matches_twin(seasons, seasons.values(p, size), p.learning)


@pytest.mark.parametrize("options", EACH_AND_ALL, ids="+".join)
def test_an_evaluation_and_a_simulator_are_freed_without_the_collector(options):
    seasons = Seasons(world(2, size=24, length=24), options)
    point = Parameters.from_values(seasons.values(), "saturating")
    evaluation = seasons.likelihood().at(point)
    evaluation.animal(1)
    simulator = Simulator(seasons.block_cache(), seasons.spec, point, 24)
    simulator.options(seasons.tracks()[1], 1, np.random.default_rng(1))
    held = list(map(weakref.ref, [simulator, evaluation]))
    gc.disable()
    try:
        del evaluation, simulator
        assert not any(it() for it in held)
    finally:
        gc.enable()


@pytest.mark.parametrize("tolerance", [1e-5, 1e-3])
@pytest.mark.parametrize("peak", [0, 6, 25, 400])
def test_the_error_bound_holds_where_boxes_are_at_work(peak, tolerance):
    land = world(1, size=170, length=25, animals=1, max_step=2400.0, stride=8)
    land.layers[:, :12, :12] = np.array([peak, 0])[:, None, None]
    seasons = Seasons(land, OPTIONS)
    p = replace(TYPICAL, habitat={"height": 1.0})
    assert_matches_twin(seasons, seasons.values(p, 0.3), tolerance=tolerance)


@pytest.mark.parametrize("options", EACH_AND_ALL, ids="+".join)
@pytest.mark.parametrize("size", [1, 30])
def test_derivatives_match_differences_of_the_twin(options, size):
    seasons = Seasons(world(2, size=24, length=24), options)
    values = seasons.values(size=size)
    found = (
        seasons.likelihood()
        .at(Parameters.from_values(values, "saturating"), gradient=True)
        .animal(1)
    )

    def moved(name, by):
        value = values[name] * math.exp(by) if row_of(name).scale == "log" else values[name] + by
        return seasons.logliks(values | {name: value}, "saturating", 1)

    scores = np.array([(moved(name, 1e-6) - moved(name, -1e-6)) / 2e-6 for name in values])
    columns = [seasons.spec.names.index(name) for name in values]
    size = np.sqrt((scores**2).sum(axis=1)) + 0.01
    np.testing.assert_allclose(found.gradient[columns] / size, scores.sum(axis=1) / size, atol=1e-3)
    scale = np.outer(size, size)
    np.testing.assert_allclose(
        found.information[columns][:, columns] / scale, scores @ scores.T / scale, atol=1e-3
    )


def test_the_rivals_take_the_options_too():
    seasons = Seasons(world(3), ["dated", "turning"])
    assert_matches_twin(seasons, seasons.values() | {"mean_maps": 1.0})
    plain, turning = (Seasons(world(3), options) for options in ([], ["turning"]))
    pulled = replace(TYPICAL, centre_distance=-3.0, centre_distance_squared=-5.0)
    for animal in range(2):
        one, other = (
            it.likelihood().at(pulled, gradient=True).animal(animal) for it in (plain, turning)
        )
        np.testing.assert_allclose(one.steps, other.steps, atol=2e-5)
        same = [turning.spec.names.index(name) for name in plain.spec.names]
        np.testing.assert_allclose(one.gradient, other.gradient[same], rtol=1e-3, atol=1e-3)


def test_values_do_not_depend_on_company_or_on_what_the_cache_has_dropped(monkeypatch):
    seasons = Seasons(world(6, size=200, length=60, max_step=900.0), OPTIONS)
    point = Parameters.from_values(seasons.values(), "saturating")
    together = seasons.likelihood().at(point, gradient=True)
    last = [together.animal(animal) for animal in range(2)][-1]
    monkeypatch.setattr(block_cache, "DATED_BUDGET", 0)
    alone = seasons.likelihood().at(point, gradient=True).animal(1)
    assert all(np.array_equal(*both) for both in zip(last, alone, strict=True))


def test_a_track_whose_dated_maps_do_not_fit_together_is_taken_in_legs(monkeypatch):
    monkeypatch.setattr(route, "LEG_BLOCKS", 1)
    monkeypatch.setattr(block_cache, "DATED_BUDGET", 0)
    seasons = Seasons(world(6, length=90), OPTIONS)
    assert len(seasons.likelihood().route(0, None, True).legs) > 5
    assert_matches_twin(seasons, seasons.values())


@pytest.mark.parametrize("size", [0.05, 0.5])
def test_several_covariates_and_their_derivatives_agree_with_the_twin(size):
    land = world(2, size=150, length=120, animals=1, max_step=2000.0)
    (track,), rng = land.tracks(), np.random.default_rng(1)
    covariates = {"warmth": rng.normal(size=120), "rain": rng.gamma(1, size=120)}
    terms = Term("a", 0, covariate="warmth"), Term("b", 1, covariate="rain")
    track = replace(track, conditions=Conditions({}, covariates))
    likelihood = Likelihood(replace(land.spec, terms=terms), [track], land.block_cache())
    p = replace(TYPICAL, step_rate=0.003, baseline=0.5, habitat={"a": size, "b": -size})

    def twin(a, b):
        def situation(time, _):
            factors = a * covariates["warmth"][time], b * covariates["rain"][time]
            return p, np.tensordot(factors, land.layers.astype(float), 1)

        (logs,) = changing_logliks(land.twin(p), land.fixes[0], situation)
        return logs[~np.isnan(logs)]

    found, expected = likelihood.at(p, gradient=True).animal(0), twin(size, -size)
    np.testing.assert_allclose(found.steps, expected, atol=1e-5)
    scores = (twin(size + 1e-6, -size) - expected) / 1e-6
    assert abs(found.gradient[-2] - scores.sum()) < 2e-3 * np.linalg.norm(scores)


def test_beyond_an_open_edge_a_dated_layer_has_its_maps_mean():
    land = world(9)
    land.corner, land.spec = (44, 40), replace(land.spec, edge="open", terms=TERMS[:2])
    seasons = Seasons(land, ["dated"])
    p = replace(TYPICAL, habitat={"height": 0.5, "height^2": -0.2})
    found = seasons.likelihood().at(p).animal(0).steps
    wide = np.pad(seasons.heights, [(0, 0), (20, 20), (20, 20)], constant_values=np.nan)
    seasons.heights = np.where(np.isnan(wide), np.float32(MEANS)[:, None, None], wide)
    land.layers = np.zeros((2, *wide.shape[1:]))
    land.fixes = [[fix and (fix[0] + 20, fix[1] + 20) for fix in land.fixes[0]]]
    np.testing.assert_allclose(found, seasons.logliks(p.values(), "saturating", 0), atol=1e-5)


def test_decoding_agrees_with_a_list_of_every_sequence_of_states():
    seasons = Seasons(world(5, length=13, animals=1), ["states"])
    seasons.land.fixes[0][:4] = [seasons.land.fixes[0][3]] * 4
    values = seasons.values() | {"step_rate[state=1]": 0.05, "stay[state=1]": 0.7}
    found = seasons.likelihood().at(Parameters.from_values(values, "saturating")).states(0)
    logs, stay = seasons.by_state(values, "saturating", 0), np.array([0.7, values["stay[state=2]"]])
    times, paths = np.flatnonzero(~np.isnan(logs[0])), np.array(list(product([0, 1], repeat=13)))
    kept = stay[paths[:, :-1]]
    weights = np.log(np.where(np.diff(paths) == 0, kept, 1 - kept)).sum(axis=1)
    weights += np.log(1 - stay[1 - paths[:, 0]]) + logs[paths[:, times], times].sum(axis=1)
    chances = np.exp(weights - logsumexp(weights))
    assert 0 < len(times) < 12 and set(found.states) == {1, 2}
    np.testing.assert_allclose(found.chances, chances @ paths[:, times], atol=1e-5)
    seen, which = np.unique(paths[:, times], axis=0, return_inverse=True)
    assert list(found.states) == list(1 + seen[np.bincount(which, chances).argmax()])


def test_drawn_states_stay_as_often_as_they_should():
    states = draw_states((0.9, 0.6), 40_000, np.random.default_rng(1), None)
    kept = [np.mean(states[1:][states[:-1] == state] == state) for state in (0, 1)]
    assert kept == pytest.approx([0.9, 0.6], abs=0.015)


@pytest.mark.parametrize(
    ("options", "size"), [*((it, 1) for it in EACH_AND_ALL), (OPTIONS, 9)], ids=str
)
def test_draws_follow_the_twins_probabilities(options, size):
    land = corner_world()
    land.fixes[0] += [(11, 1)]
    seasons, fixes = Seasons(land, options), land.fixes[0]
    values, (track,) = seasons.values(size=size), seasons.tracks()
    point = Parameters.from_values(values, "saturating")
    simulator = Simulator(seasons.block_cache(), seasons.spec, point, len(fixes))
    second = 0.3 * ("states" in options)
    chances = np.full(track.scored.sum(), second) if second else None
    cells = simulator.options(track, 20_000, np.random.default_rng(1), chances)[-2]

    def expected(values):
        each = [
            seasons.situation(values, "saturating", 0, len(fixes) - 2, state) for state in (0, 1)
        ]
        twin = land.twin(each[0][0])
        for fix in fixes[:-1]:
            twin.learn(fix)
        logs = [at_step(twin, *it).log_probabilities(fixes[-2], fixes[-3]) for it in each]
        return (1 - second) * np.exp(logs[0]) + second * np.exp(logs[1])

    assert fit_p_value(land, cells, expected(values)) > 1e-3
    assert fit_p_value(land, cells, expected({n: 0.8 * it for n, it in values.items()})) < 1e-3


def test_terms_times_coefficients_are_the_twins_scores():
    seasons = Seasons(world(4), OPTIONS)
    values, track = seasons.values(), seasons.tracks()[1]
    times = np.flatnonzero(track.observed)
    terms = terms_at(
        seasons.block_cache(),
        seasons.spec,
        track.rows[times],
        track.cols[times],
        track.conditions[times],
    )
    found = coefficients_of(seasons.spec, Parameters.from_values(values, "saturating")) @ terms
    expected = [
        seasons.situation(values, "saturating", 1, t, 0)[1][seasons.land.fixes[1][t]] for t in times
    ]
    np.testing.assert_allclose(found, expected)


def test_a_track_does_not_depend_on_what_the_cache_holds():
    seasons = Seasons(world(8, size=300, length=400, animals=1, max_step=900.0), OPTIONS)
    values = seasons.values(replace(TYPICAL, step_rate=0.004, baseline=1.0))
    (track,), warm = seasons.tracks(), seasons.block_cache()
    start, point = (track.rows[3:4], track.cols[3:4]), Parameters.from_values(values, "saturating")
    warm.require(product(range(-4, 6), repeat=2))
    cold, again = (
        Simulator(it, seasons.spec, point, 400).track(
            *start, 400, np.random.default_rng(1), conditions=track.conditions
        )
        for it in (seasons.block_cache(), warm)
    )
    assert len(set(zip(cold[0] // 128, cold[1] // 128, strict=True))) > 2
    np.testing.assert_array_equal(cold, again)
