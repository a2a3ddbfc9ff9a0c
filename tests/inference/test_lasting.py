import numpy as np
import pytest

from rovedist.inference.lasting import LEVEL, Evidence


def chosen(gains, steps=None):
    steps = np.ones(len(gains)) if steps is None else np.array(steps)
    return Evidence.of(np.array(gains, float), steps).p < LEVEL


def test_the_same_gain_counts_only_if_the_animals_share_it():
    assert chosen([12, 15, 9, 14, 11, 13, 10, 16])
    assert not chosen([100, 0, 0, 0, 0, 0, 0, 0])
    assert not chosen([130, 90, -20, -20, -20, -20, -20, -20])


def test_animals_that_happen_to_agree_do_not_make_a_small_gain_count():
    assert not chosen([0.2] * 8) and not chosen([-1.0] * 8)


def test_one_or_two_animals_need_a_large_gain():
    assert chosen([10]) and chosen([5, 5])
    assert not chosen([8]) and not chosen([4, 4]) and not chosen([40, -10])


@pytest.mark.parametrize("spread", [0.0, 3.0])
def test_animals_that_differ_about_no_effect_seldom_get_it(spread):
    """Each animal's log-likelihood is a parabola, and the rate cannot be negative."""
    rng, found = np.random.default_rng(1), []
    for _ in range(2000):
        steps = rng.integers(300, 900, 8) / 600
        scores = rng.normal(0, np.sqrt(steps)) + steps * rng.normal(0, spread, 8)
        rate = max(scores.sum() / steps.sum(), 0)
        found.append(chosen(scores * rate - steps * rate**2 / 2, steps))
    assert np.mean(found) < 1.5 * LEVEL
