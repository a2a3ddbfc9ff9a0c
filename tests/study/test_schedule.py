import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.study.tracks.filters import too_fast
from rovedist.study.tracks.schedule import choose


def schedule(hours):
    """{slot: hour} at an interval of 6 hours, give or take 0.6."""
    chosen, slots = choose(np.array(hours, dtype=float), 6, 0.6)
    return {slot: hours[index] for slot, index in zip(slots.tolist(), chosen, strict=True)}


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        (list(range(20)), {0: 0, 1: 6, 2: 12, 3: 18}),
        ([0, 6, 24, 30], {0: 0, 1: 6, 4: 24, 5: 30}),
        ([0, 6, 14, 20, 26], {0: 0, 1: 6, 3: 14, 4: 20, 5: 26}),
        ([0, 6, 10, 16, 22], {0: 0, 1: 6, 3: 10, 4: 16, 5: 22}),
        ([0, 6, 15, 24, 30], {0: 0, 1: 6, 4: 24, 5: 30}),
        ([2, 6, 12, 18], {0: 6, 1: 12, 2: 18}),
        ([0, 18, 24], {0: 0, 3: 18, 4: 24}),
        ([6.25 * i for i in range(9)], {i: 6.25 * i for i in range(9)}),
        ([5], {0: 5}),
    ],
    ids=[
        "thinned",
        "gap",
        "shifted later",
        "shifted earlier",
        "lone fix in a gap",
        "first fix off schedule",
        "lone first fix on schedule",
        "drifting",
        "one fix",
    ],
)
def test_schedules(hours, expected):
    assert schedule(hours) == expected


@given(st.lists(st.integers(0, 1500), min_size=1, max_size=120, unique=True))
def test_steps_last_an_interval_and_gaps_keep_their_length(tenths):
    result = schedule(sorted(tenth / 10 for tenth in tenths))
    slots, hours = np.diff(list(result)), np.diff(list(result.values()))
    assert np.all(slots >= 1) and np.all(hours > 0)
    assert np.all(np.abs(hours[slots == 1] - 6) <= 1.2 + 1e-9)
    assert np.all(np.abs(hours[slots > 2] - 6 * slots[slots > 2]) <= 3 + 1e-9)


@given(
    st.lists(
        st.tuples(st.integers(1, 400), st.lists(st.floats(-0.25, 0.25), min_size=2, max_size=8)),
        min_size=1,
        max_size=6,
    )
)
def test_a_collar_that_shifts_keeps_every_step(stretches):
    hours, steps, start = [], set(), 0.0
    for pause, jitters in stretches:
        own = [start + 6 * i + jitter for i, jitter in enumerate(jitters)]
        steps |= set(zip(own, own[1:], strict=False))
        hours += own
        start = own[-1] + 1.5 + pause / 10
    result = schedule(hours)
    assert steps <= {(result[slot], result.get(slot + 1)) for slot in result}


@pytest.mark.parametrize(
    ("x", "dropped"),
    [
        ([0, 1, 90, 2, 3], [2]),
        ([90, 0, 1, 2, 3], [0]),
        ([0, 1, 2, 3, 90], [4]),
        ([0, 1, 2, 90, 91, 3, 4, 5], [3, 4]),
        ([0, 1, 2, 3], []),
    ],
)
def test_the_speed_limit_drops_the_spike_and_not_its_neighbours(x, dropped):
    x = np.array(x, dtype=float)
    assert too_fast(np.arange(len(x), dtype=float), x, 0 * x, 5).tolist() == dropped


def test_max_speed_is_in_kilometres_an_hour(folder):
    folder.walk([(0, 0), (0, 1), (0, 590), (0, 2), (0, 3), (0, 620), (0, 4), (0, 5)])
    study = folder.load({"max_speed": 1, "keep": "spike"})
    assert folder.cells(study)[2:6] == [(0, 590), (0, 2), (0, 3), None]
    assert study.data_summary["dropped"] == {"too_fast": 1}


def test_repeats_and_contradictions(folder):
    cells = [(0, 0), (0, 0), (0, 1), (0, 2), (0, 90), (0, 3)]
    folder.walk(cells, hours=[0, 0, 6, 12, 12, 18])
    study = folder.load()
    assert folder.cells(study) == [(0, 0), (0, 1), None, (0, 3)]
    assert study.data_summary["dropped"] == {"repeat": 1, "conflicting": 2}
    assert str(study.tracks[0].times[2]) == "2020-01-13T12:00:00"


def test_a_wrong_century_is_refused_before_it_is_scheduled(folder):
    folder.walk([(0, 0), (0, 1), (0, 2)], hours=[0, 1 / 60, 876_600])
    message = folder.refusal({"interval": "1min"})
    assert "scheduled times" in message and "row 4" in message
