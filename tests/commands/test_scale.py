from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.inference.outcome import Estimate
from rovedist.model.conditions import Conditions
from rovedist.model.grid import MISSING
from rovedist.results.scale import verdict_of
from rovedist.simulation.synthetic import write_synthetic
from rovedist.store.run import Run
from rovedist.study.rescaled import at_double_interval
from tests.commands.test_defaults import SMALL
from tests.program import rovedist

pytestmark = pytest.mark.slow


def test_refits_at_other_scales_and_a_second_run_that_fits_nothing(tmp_path):
    design = replace(SMALL, optimiser={"particles": 8, "generations": 3})
    study = write_synthetic(tmp_path, design, seed=1)
    printed = rovedist("scale", study, "--out", tmp_path / "run", "--workers", 2).stdout
    assert "double-interval" in printed and "Memory is supported" in printed
    refits = [
        Run(tmp_path / "run/scale" / it).study
        for it in ("half-cell", "double-cell", "double-interval")
    ]
    assert [(it.grid.cell, it.interval / 3600) for it in refits] == [(12.5, 6), (50, 6), (25, 12)]
    table = pd.read_csv(tmp_path / "run/scale.csv").set_index(["quantity", "fit"])
    own = api.open_run(tmp_path / "run").result.derived["reference_half_life"].value
    assert table.estimate["reference_half_life", "as fitted"] == pytest.approx(own.estimate)
    # The attraction of one cell is bound to depend on its size.
    assert table.verdict["attraction", "as fitted"] != "stands"

    class Idle(InProcess):
        def map(self, *arguments):
            raise AssertionError("nothing is left to compute")

    again = api.scale(study, tmp_path / "run", Idle())
    assert [it.verdict for it in again.findings] == list(table.xs("as fitted", level="fit").verdict)


def test_double_the_interval_keeps_the_better_half_with_the_conditions_at_its_steps_ends(
    small_study,
):
    study, times = api.load_study(small_study), np.arange(600)
    track = study.tracks[0]
    rows, cols = np.where(times % 4 == 0, MISSING, [track.rows, track.cols])
    track = replace(
        track, rows=rows, cols=cols, burn_in=11, conditions=Conditions({}, {"end": times + 1.0})
    )
    model = replace(study.model, fixed={"reference_decay": 0.1, "step_shape": 1.0})
    found = at_double_interval(replace(study, tracks=(track,), model=model))
    (thinned,) = found.tracks
    assert list(thinned.rows) == list(track.rows[1::2]) and thinned.burn_in == 5
    assert list(thinned.conditions.covariates["end"][:3]) == [3, 5, 7]
    assert found.model.fixed == pytest.approx({"reference_decay": 0.19, "step_shape": 1.0})


def known(estimate, lower, upper):
    return Estimate(estimate, lower, upper, "determined")


@pytest.mark.parametrize(
    ("own", "other", "signed", "verdict"),
    [
        (known(10, 8, 12), known(14, 9, 20), False, "stands"),
        (known(10, 8, 12), known(6, 5, 7), False, "changes"),
        (known(10, 8, 12), Estimate(10, status="undetermined"), False, "unclear"),
        (Estimate(10, status="unsupported"), known(10, 8, 12), False, "no finding"),
        (known(-1, -2, -0.1), known(-3, -4, -2), True, "stands"),
        (known(-1, -2, -0.1), known(-1, -3, 1), True, "unclear"),
        (known(-1, -2, -0.1), known(1, 0.5, 2), True, "changes"),
        (known(1, -1, 3), known(1, 0.5, 2), True, "no finding"),
    ],
)
def test_verdicts(own, other, signed, verdict):
    assert verdict_of(own, [other], signed) == verdict
