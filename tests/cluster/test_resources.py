"""What `check` says beforehand about cores and memory."""

import re
from dataclasses import replace

import pytest

from rovedist.fitting.costs import resources
from rovedist.study.load import load_study
from tests.program import rovedist

pytestmark = pytest.mark.slow


def test_check_says_how_many_cores_a_fit_can_use(small_study, tmp_path):
    study = load_study(small_study)
    small = resources(study)
    printed = rovedist("check", small_study, "--map", tmp_path / "map.png").stdout
    here, cluster = printed.splitlines()[-3:-1]
    assert re.match(
        r"On this machine, with \d+ cores?, a fit will take roughly \d+ (sec|min)", here
    )
    assert cluster == f"On a cluster it can use up to {small.cores} cores, with 1 GB for each."
    assert 2 <= small.cores <= 16
    # A task's cost to the driver lets the cores grow only as the root of the work.
    large = resources(replace(study, tracks=study.tracks * 100))
    assert 9 * small.cores <= large.cores <= 11 * small.cores
    assert 5 * small.seconds(2) < large.seconds(2) < large.seconds(1)
