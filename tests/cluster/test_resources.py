"""What `check` says beforehand about cores and memory."""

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
    assert f"A fit can use about {small.cores} core(s), with 1 GB for each." in printed
    assert 2 <= small.cores <= 16
    # A task's cost to the driver lets the cores grow only as the root of the work.
    large = resources(replace(study, tracks=study.tracks * 100))
    assert 9 * small.cores <= large.cores <= 11 * small.cores
