"""The manual's commands and code, run as they stand."""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from rovedist.simulation.synthetic import TRUTH

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    return folder, run(["bash", "-euc", blocks("tutorial.md", "sh")], folder)


def test_the_example_recovers_its_true_values(tutorial):
    folder, printed = tutorial
    found = json.loads((folder / "example-run/result.json").read_text())
    assert found["converged"] and re.search(r"Parameter +True +Estimate", printed)
    assert found["memory"]["supported"]
    for name, true in TRUTH.values().items():
        # A 95% interval misses one time in twenty. 2.5 times as wide, it hardly ever does.
        one, scale = found["parameters"][name], float if "habitat" in name else math.log
        middle, limit = (
            scale(one["estimate"]),
            scale(one["lower" if true < one["estimate"] else "upper"]),
        )
        assert abs(scale(true) - middle) <= 2.5 * abs(limit - middle), name


def test_the_tutorial_ends_in_a_whole_report_and_a_forecast(tutorial):
    folder, _ = tutorial
    assert json.loads((folder / "run/result.json").read_text())["converged"]
    assert pd.read_csv(folder / "run/comparison.csv").delta_aic[1] > 100
    assert len(list((folder / "run/figures").glob("*.pdf"))) == 14
    assert list(pd.read_csv(folder / "plan/sites.csv").site) == ["North", "South"]


def test_the_tutorial_answers_its_questions_on_seasons_roads_and_sex(tutorial):
    folder, _ = tutorial
    found = pd.read_csv(folder / "seasons/estimates.csv", index_col="parameter")
    positive = ["habitat.greenness", "habitat.road", "difference.reference_decay[sex=m]-[sex=f]"]
    assert (found.lower[positive] > 0).all() and found.upper["habitat.road:night"] < 0
    assert list(pd.read_csv(folder / "dates/sites.csv").release_date) == [
        "2025-03-15",
        "2025-06-01",
    ]


def test_the_python_examples_run_on_the_tutorials_files(tutorial):
    folder, _ = tutorial
    code = blocks("python.md", "python") + blocks("store.md", "python")
    loglik = json.loads((folder / "run/result.json").read_text())["loglik"]
    assert repr(loglik) in run([sys.executable, "-c", code], folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
