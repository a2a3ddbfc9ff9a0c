import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from rovedist.cli.main import main
from rovedist.commands.check import check
from rovedist.commands.init import init
from rovedist.report.data_summary import data_summary_text
from rovedist.report.figures.overview import overview
from rovedist.study.load import load_study
from rovedist.study.placement import suggest_cell
from rovedist.study.tracks.coverage import common_interval

WALK = [(20, 20), (22, 25), (28, 31), (28, 35), (25, 30)]


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    return lambda *words: CliRunner().invoke(main, words, catch_exceptions=False)


def test_from_raw_files_to_an_account(folder, run, noise):
    folder.walk(WALK, hours=[0, 4.02, 5, 8, 11.97])
    folder.raster("h.tif", np.stack([noise, noise.T]))
    folder.raster("c.tif", np.digitize(noise, [-1, 1]).astype("uint8") * 10)
    words = ["tracks.csv", "--layer", "height=h.tif", "--layer", "land use=c.tif"]
    assert "--layer-key NAME.band" in run("init", *words).stderr
    assert run("init", *words, "--layer-key", "height.band=2", "--out", "a/s.toml").exit_code == 0
    text = Path("a/s.toml").read_text()
    keys = tomllib.loads(text)
    assert keys["tracks"]["files"] == ["../tracks.csv"]
    assert (keys["tracks"]["interval"], keys["tracks"]["crs"]) == ("4h", folder.crs)
    assert (keys["grid"]["cell"], keys["layers"]["land use"]["kind"]) == (10, "categorical")
    assert "released" in text and "burn_in" not in keys["model"]
    data_summary = json.loads(run("check", "a/s.toml", "--json").stdout)
    counts = [data_summary[key] for key in ("animals", "rows", "fixes", "steps", "dropped")]
    assert counts == [1, 5, 4, 3, {"off_schedule": 1}]
    assert Path(data_summary["map"]).read_bytes().startswith(b"\x89PNG")


def test_init_leaves_an_existing_file_alone(folder, run):
    result = run("init", folder.walk(WALK), "--out", folder.write("mine", "s.toml"))
    assert (result.exit_code, Path("s.toml").read_text()) == (2, "mine")


def test_init_takes_options_for_what_is_ambiguous(folder, run):
    folder.write("x,y,t\n15.001,45.1,01/02/2020 00:00\n15.002,45.1,01/02/2020 06:00")
    result = run("init", "tracks.csv")
    assert (result.exit_code, "--date-order" in result.stderr) == (2, True)
    assert not Path("study.toml").exists()
    run("init", "tracks.csv", "--date-order", "mdy", "--timezone", "+01:00")
    assert folder.times(load_study("study.toml"))[0] == "2020-01-01T23:00:00"


def test_init_does_not_invent_an_interval(folder, run):
    folder.write("x,y\n500105,4999895\n500155,4999895")
    assert run("init", "tracks.csv").exit_code == 0
    assert "tracks.interval is missing" in run("check", "study.toml").stderr


def test_odd_names_stay_text(folder, noise):
    animal, file = "$\\nothing{$ _\x1b[2J", 'it\'s "x" \\ [1] #.csv'
    folder.walk(WALK, animal, name=file)
    layers = {"_höhe m": folder.path / folder.raster("a.tif", noise)}
    checked = check(init([folder.path / file], layers, folder.path / "s.toml"))
    assert checked.study.tracks[0].animal == animal
    assert "\x1b" not in data_summary_text(checked.study.data_summary)
    [legend] = overview(checked.study).legends
    assert legend.get_texts()[0].get_text() == "$\\nothing{$ _ [2J"


def test_the_map_replaces_only_earlier_maps(folder, run):
    folder.walk(WALK)
    study = folder.study()
    folder.write("mine", "study-map.png")
    assert [check(study).map.name for _ in range(2)] == ["study-map-2.png"] * 2
    assert run("check", "study.toml", "--map", "study-map.png").exit_code == 2
    assert Path("study-map.png").read_text() == "mine"


def test_the_map_goes_elsewhere_if_it_cannot_be_written_beside_the_study(folder, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(folder.path))
    folder.walk(WALK)
    # A name that is too long fails for the superuser too, unlike a read-only folder.
    study = folder.study().rename(folder.path / ("s" * 250 + ".toml"))
    path = check(study).map
    assert path.parent != folder.path and path.stat().st_mode & 0o077 == 0


def test_the_overview_puts_the_track_on_its_cells(folder, noise):
    folder.walk(WALK)
    axes = overview(folder.load(layers={"a": folder.raster("a.tif", noise)})).axes[0]
    left, _, _, top = axes.images[0].get_extent()
    x, y = axes.lines[0].get_data()
    under = axes.images[0].get_array()[(y - top).astype(int), (x - left).astype(int)]
    assert under.tolist() == pytest.approx([noise[cell] for cell in WALK], abs=1e-5)


def test_the_account_in_words(folder):
    folder.walk(WALK, hours=[0, 6, 7, 18, 24])
    lines = [
        " ".join(line.split()) for line in data_summary_text(folder.load().data_summary).split("\n")
    ]
    assert lines[1] == "a 5 4 1 80% 20% 0% 2 2020-01-13 00:00 2020-01-14 00:00"
    assert "Dropped 1, between scheduled times (a: 1)" in lines


def test_the_interval_serves_as_many_animals_as_it_can():
    assert common_interval({120.0: 5, 600.0: 2, 900.0: 1}) == 1800
    assert common_interval({3600.0: 9, 46800.0: 1}) == 3600
    assert common_interval({14400.0: 3, 21600.0: 2}) == 43200


def test_the_cell_follows_the_steps_and_lines_up_with_the_layers():
    steps = np.full(100, 150.0)
    assert [suggest_cell(steps, native) for native in (None, 25, 4, 250)] == [30, 25, 32, 31.25]


def test_init_does_not_hide_that_utc_was_assumed(folder):
    tracks = folder.path / folder.walk([(10, col) for col in range(10, 22)])
    study = init([tracks], {}, folder.path / "new.toml", crs=folder.crs)
    assert "CHECK: the times name no zone" in study.read_text()
    assert any("read as UTC" in note for note in load_study(study).data_summary["notes"])


def test_a_season_on_another_schedule_is_weighed_and_named(folder):
    hours = np.cumsum([8] * 300 + [3] * 600 + [8] * 300)
    cells = np.cumsum(np.random.default_rng(1).integers(-9, 10, (len(hours), 2)), axis=0)
    tracks = folder.path / folder.walk(cells, hours=hours)
    study = load_study(init([tracks], {}, folder.path / "a.toml"))
    assert (study.interval, study.data_summary["without_steps"]) == (86400, [])
    path = init([tracks], {}, folder.path / "b.toml", interval="8h")
    assert "mostly 3h apart, give no steps" in path.read_text()
    text = data_summary_text(load_study(path).data_summary)
    assert "No steps  a, 2020-04-22 to 2020-07-05: 599 fixes, mostly 3h apart" in text


def test_a_few_days_on_another_schedule_do_not_set_the_interval(folder):
    hours = np.cumsum([8] * 600 + [3] * 60)
    tracks = folder.path / folder.walk([(0, 9 * i) for i in range(660)], hours=hours)
    assert 'interval = "8h"' in init([tracks], {}, folder.path / "a.toml").read_text()


def test_init_takes_deployments_and_split_times(folder, run):
    rows = [f"7,2020,13,{6 * i},{500105 + 50 * i},4999895" for i in range(4)]
    folder.write("\n".join(["collar,year,doy,hour,x,y", *rows]))
    folder.write("animal,collar,start,end\nAda,7,2020-01-13 05:00,", "d.csv")
    assert run("init", "tracks.csv", "--deployments", "d.csv", "--out", "a/s.toml").exit_code == 0
    study = load_study("a/s.toml")
    assert (study.tracks[0].animal, study.data_summary["fixes"]) == ("Ada", 3)


def test_init_merges_the_classes_that_few_steps_end_in(folder):
    land = np.tile(np.repeat([111, 211, 311, 312, 411, 512], 10), (60, 1)).astype("int16")
    cols = [15] * 30 + [25] * 20 + [35] * 12 + [45] * 3
    tracks = folder.path / folder.walk([(10 + i % 2 * 30, col) for i, col in enumerate(cols)])
    layers = {"land": folder.path / folder.raster("c.tif", land)}
    summary = load_study(init([tracks], layers, folder.path / "s.toml")).data_summary
    assert summary["terms"] == ["land_311", "land_other"]
    assert not any("No step ends" in note for note in summary["notes"])


def test_the_summary_has_what_a_paper_needs_and_prints_without_it(folder):
    folder.walk(WALK, hours=[0, 6, 18, 24, 48])
    summary = dict(folder.load().data_summary)
    new = {"first": "2020-01-13 00:00", "last": "2020-01-15 00:00", "fix_rate": 5 / 9, "gaps": 2}
    new |= {"longest_gap": 86400, "without_steps": [], "stationary": [], "tracks_crs": folder.crs}
    assert {key: summary.pop(key) for key in new} == new
    assert "Gaps" not in data_summary_text(summary)
