"""The verdict, on synthetic animals. scripts/verification measures its error rate and power."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.stats import norm

from rovedist.memory_test import LEVEL, MemoryTest, ScoreTest, assess_memory, build_all_strata
from rovedist.memory_test.assessment import UNTESTED
from rovedist.memory_test.strata import MAX_STEPS
from rovedist.results.verdict import memory_verdict
from rovedist.study.load import load_study
from scripts.verification import memoryless
from scripts.verification.memoryless import FIXED_PLACES, KINDS, Sample, ranging, snapped

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assess(sample):
    return sample.test().site_fidelity


def returning(rng, fixes=400, window=400):
    """Goes back to within about 15 m of one of the last `window` fixes in three steps of ten."""
    track = np.zeros(fixes, complex)
    for t in range(1, fixes):
        noise = complex(*rng.normal(size=2))
        back = rng.random() < 0.3
        known = track[rng.integers(max(t - window, 0), t)]
        track[t] = known + 10 * noise if back else 0.8 * track[t - 1] + 200 * noise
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
        "area-restricted search",
        "range on coarse cells",
    ],
)
def test_animals_without_memory_show_none(kind, rng):
    """The mean of four standard normal values is above 2 once in 30,000."""
    tests = [KINDS[kind](rng).test() for _ in range(4)]
    assert min(test.site_fidelity.steps for test in tests) > 300
    assert np.mean([test.site_fidelity.z for test in tests]) < 2
    assert np.mean([test.recency.z for test in tests]) < 2


@pytest.mark.parametrize(
    "kind",
    [
        "withheld habitat, all grains",
        "withheld habitat, bouts",
        "withheld habitat in three seasonal ranges",
        "winding shores",
        "trails",
        "two dens",
    ],
)
def test_fixed_places_show_site_fidelity_and_no_recency(kind, rng):
    tests = [FIXED_PLACES[kind](rng).test() for _ in range(4)]
    assert all(test.site_fidelity.supported for test in tests)
    assert np.mean([test.recency.z for test in tests]) < 2


def test_returns_are_memory_only_if_they_favour_recent_visits(rng):
    fading, lasting = (
        Sample([returning(rng, window=window) for _ in range(8)]).test() for window in (40, 400)
    )
    assert fading.supported and fading.p == max(fading.site_fidelity.p, fading.recency.p)
    assert lasting.site_fidelity.supported and not lasting.supported
    assert json.loads(json.dumps(asdict(fading))) == asdict(fading)


def test_each_outcome_has_its_own_verdict():
    yes, no = ScoreTest(True, 1e-3, 3.1, 900), ScoreTest(False, 0.5, 0.0, 900)
    pairs = (no, yes), (yes, no), (yes, yes), (yes, None)
    tests = [MemoryTest.of(*pair) for pair in pairs]
    assert [test.supported for test in tests] == [False, False, True, False]
    assert [test.failed for test in tests] == [True, True, False, False]
    neither, places, memory, incomplete = map(memory_verdict, tests)
    assert neither.startswith("Memory is NOT supported") and "no sign" in neither
    assert "may be fixed ones" in places and "To settle it" in places
    assert memory.startswith("Memory is supported (p = 0.001)")
    assert "supported" not in incomplete and "rovedist fit" in incomplete


def test_z_is_no_wider_than_a_standard_normal(rng):
    tests = [Sample([ranging(rng, 200)]).test() for _ in range(100)]
    for z in np.transpose([(test.site_fidelity.z, test.recency.z) for test in tests]):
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


def test_habitat_looks_like_site_fidelity_only_when_it_is_withheld(rng):
    sample = memoryless.selecting(rng, grain=3, pull=2)
    assert assess(sample).z < 4 < assess(replace(sample, habitat=None)).z


def test_the_papers_deer_have_memory(reference_data):
    study = load_study(reference_data / "aspromonte" / "study.toml")
    test = Sample([study.positions(track) for track in study.tracks], study.grid.cell).test()
    assert test.site_fidelity.z > 10 and test.site_fidelity.animals == len(study.tracks)
    assert test.supported and test.recency.z > 5


def test_the_origin_does_not_matter(rng):
    tracks = [returning(rng) for _ in range(2)]
    here, there = (assess(Sample([t + origin for t in tracks])) for origin in (0, 4e6 + 3e6j))
    assert there.steps == here.steps
    assert there.z == pytest.approx(here.z, abs=0.01)


def test_an_animal_without_steps_is_not_counted(rng):
    tracks = [returning(rng), np.full(50, np.nan + 0j), ranging(rng, 300)]
    assert assess(Sample(tracks)).animals == 2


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
    assert Sample(tracks).test() == MemoryTest(False, 1.0, UNTESTED, UNTESTED)


def test_fixes_off_the_map_are_not_tested(rng):
    def nowhere(animal, fixes, points):
        return np.full((1, len(points)), np.nan)

    strata = build_all_strata([returning(rng)], 25, 3600, nowhere, seed=0)
    assert assess_memory(strata).site_fidelity == UNTESTED
