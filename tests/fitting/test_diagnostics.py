"""Which patterns in the lengths of steps are named as a daily cycle."""

import numpy as np
import pytest
from scipy.signal import lfilter

from rovedist.fitting.diagnostics import diagnose
from rovedist.fitting.predictions import Predicted
from rovedist.results.misfits import step_misfits

STEPS = 20_000


def daily_misfit(residuals, hours):
    """The misfit, if any, of steps whose log lengths are so far from the predicted ones."""
    steps = np.exp(5 + np.column_stack([residuals, np.zeros(STEPS)])).astype(np.complex64)
    found = diagnose([Predicted(np.arange(STEPS), steps)], 25, 3600 * hours)
    return found, [line for line in step_misfits(found) if line.startswith("Daily cycle")]


@pytest.mark.parametrize("hours", [1, 2, 3, 4, 6])
@pytest.mark.parametrize(("once", "twice"), [(0.2, 0.0), (0.04, 0.16)], ids=["night", "twilight"])
def test_one_or_two_peaks_a_day_are_a_daily_cycle(once, twice, hours):
    phase = 2 * np.pi * hours / 24 * np.arange(STEPS)
    waves = np.cos(phase), np.cos(2 * phase)
    rhythm = once**0.5 * waves[0] / waves[0].std() + twice**0.5 * waves[1] / waves[1].std()
    found, misfits = daily_misfit(np.random.default_rng(0).normal(rhythm, 0.8**0.5), hours)
    at_12_and_24 = [found.autocorrelation[lag // hours - 1] for lag in (12, 24)]
    assert at_12_and_24 == pytest.approx([twice - once, 0.2], abs=0.03)
    assert len(misfits) == 1 and "twilight" in misfits[0]


@pytest.mark.parametrize("hours", [1, 6, 12, 24])
@pytest.mark.parametrize("kept", [0, 0.6, 0.98])
def test_bouts_are_no_daily_cycle(kept, hours):
    noise = np.random.default_rng(0).normal(size=STEPS)
    assert not daily_misfit(lfilter([(1 - kept**2) ** 0.5], [1, -kept], noise), hours)[1]
