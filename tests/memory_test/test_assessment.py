"""The verdict, on synthetic animals. scripts/verification measures its error rate and power."""

import json
import pickle
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.stats import norm

from rovedist.memory_test import LEVEL, assess_memory, assess_strata, build_strata, sampling_share
from rovedist.memory_test.assessment import MAX_STEPS, UNTESTED
from rovedist.study.load import load_study
from scripts.verification import memoryless
from scripts.verification.memoryless import KINDS, Sample, ranging, snapped

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assess(sample):
    return assess_memory(sample.tracks, sample.cell, sample.interval, sample.terms, seed=0)


def returning(rng, fixes=400):
    """Goes back to within about 15 m of any earlier fix in three steps of ten."""
    track = np.zeros(fixes, complex)
    for t in range(1, fixes):
        noise = complex(*rng.normal(size=2))
        back = rng.random() < 0.3
        track[t] = track[rng.integers(t)] + 10 * noise if back else track[t - 1] + 200 * noise
    return track


@pytest.mark.parametrize(
    "kind",
    [
        "Lévy steps",
        "sharp reversal",
        "two states",
        "long rests, wild fixes",
        "long rests, autocorrelated error",
        "elliptical range",
        "one den, irregular returns",
        "area-restricted search",
        "reflecting corridor",
        "range on coarse cells",
    ],
)
def test_animals_without_memory_show_none(kind, rng):
    """The mean of four standard normal values is above 2 once in 30,000."""
    tests = [assess(KINDS[kind](rng)) for _ in range(4)]
    assert min(test.steps for test in tests) > 300
    assert np.mean([test.z for test in tests]) < 2


def test_z_is_no_wider_than_a_standard_normal(rng):
    z = [assess(Sample([ranging(rng, 200)])).z for _ in range(100)]
    assert 0.6 < np.std(z) < 1.3
    assert np.mean(z) < 0.4


@pytest.mark.parametrize(
    "flaw",
    [
        lambda rng, track: track,
        lambda rng, track: snapped(track, 25),
        memoryless.gps_error,
        memoryless.missed,
    ],
    ids=["exact", "cell centres", "GPS error", "missed fixes"],
)
def test_returns_are_found(flaw, rng):
    test = assess(Sample([flaw(rng, returning(rng)) for _ in range(8)]))
    assert test.supported and test.animals == 8 and test.effect > 0
    assert test.p == pytest.approx(norm.sf(test.z)) and test.p < LEVEL


def test_habitat_looks_like_memory_only_when_it_is_withheld(rng):
    sample = memoryless.selecting(rng, grain=3, pull=2)
    assert assess(sample).z < 4 < assess(replace(sample, habitat=None)).z


def test_the_papers_deer_have_memory(reference_data):
    study = load_study(reference_data / "aspromonte" / "study.toml")
    test = assess(Sample([study.positions(track) for track in study.tracks], study.grid.cell))
    assert test.z > 10 and test.animals == len(study.tracks)


def test_the_origin_does_not_matter(rng):
    tracks = [returning(rng) for _ in range(2)]
    here, there = (assess(Sample([t + origin for t in tracks])) for origin in (0, 4e6 + 3e6j))
    assert there.steps == here.steps
    assert there.z == pytest.approx(here.z, abs=0.01)


def test_animals_can_be_prepared_apart(rng):
    tracks = [returning(rng), np.full(50, np.nan + 0j), ranging(rng, 300)]
    share = sampling_share(tracks)
    strata = [build_strata(t, 25, 3600, None, (7, i), share) for i, t in enumerate(tracks)]
    test = assess_strata(pickle.loads(pickle.dumps(strata)))
    assert test == assess_memory(tracks, 25, 3600, None, seed=7)
    assert test.animals == 2
    assert json.loads(json.dumps(asdict(test))) == asdict(test)


def test_a_long_track_is_sampled(rng):
    assert 0.7 * MAX_STEPS < assess(Sample([ranging(rng, 50_000)])).steps < 1.05 * MAX_STEPS


def test_many_short_tracks_are_pooled(rng):
    test = assess(Sample([ranging(rng, 30) for _ in range(100)]))
    assert test.animals > 70 and test.z < 4


@pytest.mark.parametrize(
    "tracks",
    [
        [],
        [np.zeros(0, complex)],
        [np.full(500, np.nan + 0j)],
        [np.full(500, 3 + 4j)],
        [100j * np.arange(10) ** 2],
        [100 * np.arange(500) + 0j],
        [np.resize([0, 100 + 0j], 500)],
    ],
    ids=["no animal", "no time", "no fix", "still", "short", "straight", "back and forth"],
)
def test_nothing_to_test_is_no_support(tracks):
    assert assess(Sample(tracks)) == UNTESTED


def test_fixes_off_the_map_are_not_tested(rng):
    def nowhere(animal, fixes, points):
        return np.full((1, len(points)), np.nan)

    assert assess_memory([returning(rng)], 25, 3600, nowhere, seed=0) == UNTESTED
