import json
import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
from click.testing import CliRunner
from distributed import Client
from selenium import webdriver

from rovedist.cli.main import main
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.pool import InProcess
from rovedist.commands.fit import fit
from rovedist.commands.simulate import simulate
from rovedist.commands.validate import validate
from rovedist.inference.outcome import Estimate
from rovedist.report.figures.gallery import FIGURES
from rovedist.report.numbers import rounded
from rovedist.report.run_files import HINDCAST_TABLES, VALIDATION_TABLES
from rovedist.report.writing import reporting
from rovedist.results.contents import contents_of
from rovedist.stages.publish import publish
from rovedist.store.groups import FIRST_FIT
from rovedist.store.opening import open_for_writing
from rovedist.store.run import Run
from tests.report.studies import tiny_study
from tests.runs import drop, replace_fit

NAMES = ("<b>x</b>", "=1+1", "../a", "$a^$")
LAYERS = {"slope": "slope.tif", "cover": {"file": "cover.tif", "kind": "categorical"}}

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning:rovedist.report", "error::UserWarning"
)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A run that has had all but `compare`, and one report at the end."""
    folder = tmp_path_factory.mktemp("whole")
    model = {"habitat": ["cover", "slope"], "standardize": True, "memories": ["reference"]}
    study = tiny_study(folder, NAMES, 500, layers=LAYERS, learning="linear", **model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rovedist.report.writing.start_report", lambda *_: tuple)
        fit(study, folder / "run", compute=InProcess())
        validate(folder / "run", InProcess())
    simulate(folder / "run", 3, compute=InProcess())
    return folder / "run"


@pytest.fixture
def browser(tmp_path):
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in [*flags, f"user-data-dir={tmp_path / 'profile'}"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def shown(folder):
    """The page, and its figures, which must be those that have files."""
    page = (folder / "report.html").read_text(encoding="utf-8")
    names = set(re.findall(r'<figure id="([\w-]+)"', page))
    files = {f"{name}.{suffix}" for name in names for suffix in ("png", "pdf")}
    assert {path.name for path in (folder / "figures").iterdir()} == files
    return page, names


def test_the_page_stands_alone_and_keeps_names_as_text(whole, browser, tmp_path):
    figures = set(FIGURES) - {"states", "animal-effects"}  # the model is pooled, with one state
    assert shown(whole)[1] == figures
    browser.get(shutil.copyfile(whole / "report.html", tmp_path / "alone.html").as_uri())
    widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert len(widths) == len(figures) and min(widths) > 2000
    assert not browser.find_elements("css selector", "b, script, link, [src]:not([src^='data:'])")
    text = browser.find_element("tag name", "body").text
    assert all(text.count(name) >= 2 for name in NAMES)
    assert "contains animals' locations" in text and "rovedist compare" in text
    assert "rovedist simulate" not in text and "rovedist validate" not in text

    result = json.loads((whole / "result.json").read_text())
    assert browser.find_element("id", "verdict").text.splitlines() == result["verdict"]
    value, interval = rounded(Estimate.from_json(result["derived"]["reference_half_life"]))
    findings = browser.find_element("id", "findings").text
    assert f"Memory half-life: {value} days (95% interval {interval})." in findings
    assert result["verdict"][0].startswith("Memory is supported") and "fixed centre" in findings
    methods = browser.find_element("id", "methods").text
    assert all(
        words in methods
        for words in (
            "from 2024-03-01",
            "fix rate was 85.8%",
            "EPSG:3035",
            "standardized slope",
            "missed fixes",
        )
    )


def test_the_preference_map_lines_up_with_the_layers(whole):
    run = Run(whole)
    values, band = run.fit().values, run.study.bands[0]
    points = pd.read_csv(whole.parent / "tracks.csv")[["x", "y"]].dropna().to_numpy()

    def sampled(path):
        with rasterio.open(path) as file:
            assert file.crs.to_epsg() == 3035
            return np.concatenate([*file.sample(points)])

    slope, cover = (sampled(whole.parent / f"{name}.tif") for name in ("slope", "cover"))
    score = values["habitat.slope"] * (slope - band.center) / band.scale
    score += [values.get(f"habitat.cover_{code:g}", 0.0) for code in cover]
    assert score.std() > 0.05
    assert np.ptp(np.log(sampled(whole / "maps" / "habitat-preference.tif")) - score) < 1e-5
    with rasterio.open(whole / "maps" / "habitat-preference.tif") as file:
        assert np.nanmean(file.read()) == pytest.approx(1, rel=1e-4)


def test_memory_maps_hold_the_last_memory_under_harmless_names(whole):
    run, paths = Run(whole), sorted((whole / "maps").glob("reference-memory-*.tif"))
    learning, decay, falloff = run.fit().parameters.memory("reference")
    for track, path in zip(run.study.tracks, paths, strict=True):
        assert re.fullmatch(r"[\w-]+\.tif", path.name)
        x, y = run.study.grid.centres(track.rows, track.cols)
        memory = 0.0
        for metres in np.hypot(x - x[-1], y - y[-1]):
            near = np.exp(-falloff * metres) if metres <= 200 else 0.0
            memory += near * learning - (1 - near) * decay * memory
        with rasterio.open(path) as file:
            assert next(file.sample([(x[-1], y[-1])])) == pytest.approx([memory], rel=1e-5)


def test_a_habitat_curve_is_in_the_layers_units_with_the_coefficients_interval(whole):
    contents = contents_of(Run(whole))
    study, fitted = contents.run.study, contents.fits["memory"]
    table = pd.read_csv(whole / "responses.csv").query("layer == 'slope'")
    values, log, half = np.array([table.value, table.log_rss, table.upper - table.log_rss])
    z, found = (
        (values - study.bands[0].center) / study.bands[0].scale,
        fitted.estimates["habitat.slope"],
    )
    assert log == pytest.approx(found.estimate * z)
    assert half == pytest.approx((found.upper - found.estimate) * abs(z))


def test_a_later_fit_that_did_not_converge_shows_nothing_of_the_earlier_one(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "run")
    old = Run(folder).fit()
    bare = {
        name: found if found.status == "fixed" else Estimate(found.estimate)
        for name, found in old.estimates.items()
    }
    replace_fit(folder, replace(old, loglik=old.loglik + 1, converged=False, estimates=bare))
    with open_for_writing(folder) as run:
        publish(run, InProcess())
    assert not (folder / "patterns.json").exists()
    assert [path.name for path in (folder / "maps").iterdir()] == ["habitat-preference.tif"]
    page, figures = shown(folder)
    assert figures == {"tracks", "estimates", "responses", "convergence"}
    assert "NOT converged" in page and "Main findings" not in page
    assert all(f"rovedist {command}" in page for command in ("fit", "simulate", "validate"))
    assert not (folder / "patterns.json").exists()
    assert {path.name for path in (folder / "outdated").iterdir()} == {
        "patterns.json",
        "simulated-memory.csv",
        "simulated-fixed-centre.csv",
        "simulated-resource-only.csv",
        *VALIDATION_TABLES,
        *HINDCAST_TABLES,
    }


def pictures(folder):
    paths = (path for name in ("figures", "maps") for path in (folder / name).iterdir())
    return {f"{path.parent.name}/{path.name}": path.read_bytes() for path in paths}


def test_a_worker_with_several_threads_draws_the_same_private_files(whole, tmp_path):
    shutil.copytree(whole / "run.zarr", tmp_path / "run.zarr")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with (
        Client(n_workers=1, threads_per_worker=4, **options) as client,
        connect(Compute(client=client), tmp_path, print) as pool,
        reporting(contents_of(Run(tmp_path)), pool),
    ):
        pass
    assert pool.status.tasks_done > len(FIGURES) - 2
    assert pictures(tmp_path) == pictures(whole)
    assert not any((tmp_path / name).stat().st_mode & 0o077 for name in pictures(tmp_path))
    assert not list(tmp_path.glob(".*"))


def test_a_live_unfinished_run_is_reported_and_left_as_it_is(whole, tmp_path):
    store = shutil.copytree(whole / "run.zarr", tmp_path / "run.zarr")
    drop(tmp_path, FIRST_FIT)
    with open_for_writing(tmp_path):
        before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
        assert CliRunner().invoke(main, ["report", str(tmp_path)]).exit_code == 0
    assert before == {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    page, figures = shown(tmp_path)
    assert figures == {"tracks", "convergence"}
    assert "has not finished" in page and "rovedist fit STUDY" in page


def test_fit_reports_one_animal_without_memory_times_crs_or_layers(tmp_path):
    fit(tiny_study(tmp_path, plain=True, memories=[]), tmp_path / "run", compute=InProcess())
    page, figures = shown(tmp_path / "run")
    assert figures == {"tracks", "estimates", "convergence", "diagnostics"}
    assert "The model had no memory." in page and "half-life" not in page


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    done = CliRunner().invoke(main, ["report", str(tmp_path)])
    assert done.exit_code == 2 and "is not a run" in done.stderr
