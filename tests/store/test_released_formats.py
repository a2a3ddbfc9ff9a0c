"""Runs that released versions stored. Never make an archive again; add one for each new format.

Each is a synthetic study after `fit`, `validate` and `simulate`, with the files that they wrote.
"""

import json
import shutil
from pathlib import Path

import pytest

from rovedist import api
from rovedist.analysis.result import result_of
from rovedist.analysis.simulation import simulation_of
from rovedist.store.run import Run


def test_a_run_of_format_1_opens_whole(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.gz"), tmp_path)
    written = json.loads((tmp_path / "result.json").read_text())
    run = Run(tmp_path)
    result = result_of(run)
    assert result.to_json()["parameters"] == written["parameters"]
    assert simulation_of(run).to_json() == json.loads((tmp_path / "patterns.json").read_text())
    again = api.loglik(run.study, result.fit.parameters)
    assert again.loglik == pytest.approx(written["loglik"], abs=1e-3)
    api.report(tmp_path)
    assert len(list((tmp_path / "figures").glob("*.png"))) == 10
