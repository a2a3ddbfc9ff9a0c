import numpy as np
import pandas as pd
import pytest

from rovedist.commands.loglik import loglik
from rovedist.study.load import load_study
from tests.program import rovedist_json

pytestmark = pytest.mark.slow

CASES = ["published", "resource-only", "linear-working", "preprint", "wide-and-slow", "harsh"]


@pytest.fixture(scope="module")
def deer(reference_data):
    folder = reference_data / "aspromonte"
    return folder, load_study(folder / "study.toml"), pd.read_csv(folder / "expected-steps.csv")


@pytest.mark.parametrize("case", CASES)
def test_the_real_deer_match_the_expected_values(deer, case):
    folder, study, expected = deer
    found = loglik(study, folder / "cases" / f"{case}.toml")
    np.testing.assert_allclose(found.steps, expected[case], rtol=0, atol=1e-5)
    assert found.loglik == pytest.approx(expected[case].sum(), rel=0, abs=1e-3)


def test_the_command_writes_a_row_per_scheduled_time(small_study, small_run, tmp_path):
    out = tmp_path / "steps.csv"
    printed = rovedist_json("loglik", small_study, small_run / "params.toml", "--steps", out)
    steps = pd.read_csv(out)
    assert len(steps) == 1800 and steps.loglik.count() == printed["n_steps"] == 1797
    assert steps.loglik.sum() == pytest.approx(printed["loglik"])
    assert steps.groupby("animal").tail(1).loglik.isna().all()
