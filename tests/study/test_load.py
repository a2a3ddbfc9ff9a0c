"""Fixes that cannot be scored, defaults, limits, and the study file's keys."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, blocks_near
from rovedist.study.layers.extent import cells_near
from rovedist.study.load import load_study

WALK = [(20, 20), (22, 25), (30, 31), (28, 33)]


def test_unscorable_fixes_stop_the_run_with_the_line_that_drops_them(folder, noise):
    noise[21, 21] = np.nan
    layers = {"a": folder.raster("a.tif", noise)}
    folder.walk([*WALK, (21, 21), (20, 20), (-1, 20), (20, 20), (20, 22), (59, 59), *WALK])
    tables = {"layers": layers, "model": {"max_step": 200}}
    message = folder.refusal(**tables)
    lines = message.split("\n")
    assert "off the map of layer a" in lines[0] and "row 8 (animal a)" in lines[0]
    assert "layer a has no data" in lines[1] and "row 6 (animal a)" in lines[1]
    assert "max_step = 200 m" in lines[2] and "row 11 (animal a)" in lines[2]
    assert lines[-1].strip() == 'drop = ["off_map", "no_data", "beyond_max_step"]'
    study = folder.load({"drop": ["off_map", "no_data", "beyond_max_step"]}, **tables)
    assert folder.cells(study) == [*WALK, None, (20, 20), None, (20, 20), (20, 22), None, *WALK]
    assert study.data_summary["dropped"] == {"off_map": 1, "no_data": 1, "beyond_max_step": 1}


def test_a_step_of_exactly_max_step_is_kept(folder):
    folder.walk([(0, 0), (30, 40)])
    assert folder.load(model={"max_step": 500}).data_summary["steps"] == 1
    assert "max_step" in folder.refusal(model={"max_step": 499.9})


def test_a_stray_fix_on_another_continent(folder, noise):
    rows = ["-73.9,42.7", "15.0013,45.1525", "15.0023,45.1521", "15.0031,45.1511"]
    folder.write("\n".join(["lon,lat", *rows]))
    assert folder.load({"crs": None}).data_summary["dropped"] == {"spike": 1}
    keys = {"crs": None, "keep": "spike", "drop": ["off_map", "beyond_max_step"]}
    assert "row 2" in folder.refusal({"crs": None, "keep": "spike"})
    for tables in ({"model": {"max_step": 500}}, {"layers": {"a": folder.raster("a.tif", noise)}}):
        study = folder.load(keys, **tables)
        assert study.tracks[0].observed.tolist() == [False, True, True, True]
        assert max(study.grid.rows, study.grid.cols) < 300


def test_a_stray_fix_does_not_set_the_cell(folder):
    folder.walk([*WALK, (20, 90_000), *WALK])
    assert "row 6" in folder.refusal({"keep": "spike"}, grid={})
    study = folder.load(
        {"keep": "spike", "drop": "beyond_max_step"}, grid={}, model={"max_step": 500}
    )
    assert (study.grid.cell, study.data_summary["steps"]) == (10, 6)


def test_a_lone_fix_from_the_factory_is_not_the_release_site(folder):
    folder.walk([(-80_000, 9), *WALK, (900, 20)], hours=[-480, 0, 6, 12, 18, 30])
    study = folder.load()
    assert folder.cells(study) == [*WALK, None, (900, 20)]
    assert study.data_summary["dropped"] == {"stray": 1}


def test_a_lone_long_step_is_pointed_out(folder):
    folder.walk([*WALK, *WALK, (20, 500)])
    assert "row 9 (animal a) to row 10, is far beyond" in folder.load().data_summary["notes"][-1]


def test_a_migration_holds_only_the_land_along_it(folder):
    folder.walk([(20 * i, 20 * i) for i in range(700)])
    study = folder.load()
    assert {abs(i - j) for i, j in study.blocks} <= {0, 1, 2}
    assert len({i for i, _ in study.blocks}) > 100
    assert study.model.max_step == 430
    assert not np.any([*study.blocks.values()])


def test_too_much_land_is_refused_before_it_is_held(folder):
    folder.walk([(1000 * i, 0) for i in range(120)])
    message = folder.refusal(model={"max_step": 15_000})
    assert "the limit is" in message and "coarser cell" in message


@given(
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), min_size=1), st.integers(0, 200)
)
def test_cells_near_are_those_within_reach(cells, reach):
    rows, cols = np.array(cells).T
    expected = np.zeros((7 * BLOCK, 7 * BLOCK), dtype=bool)
    for row, col in np.array(cells) + 2 * BLOCK:
        expected[row - reach : row + reach + 1, col - reach : col + reach + 1] = True
    found = np.zeros_like(expected)
    for (i, j), mask in cells_near(rows, cols, reach, blocks_near(rows, cols, reach + 30)).items():
        found[(i + 2) * BLOCK : (i + 3) * BLOCK, (j + 2) * BLOCK : (j + 3) * BLOCK] = mask
    assert np.array_equal(found, expected)


def test_burn_in_counts_from_each_first_fix(folder):
    folder.write("animal,x,y\na,,\n" + "a,500105,4999895\n" * 7 + "b,500105,4999895\n" * 5)
    study = folder.load(model={"burn_in": "1d"})
    [track] = study.tracks
    assert np.flatnonzero(track.scored).tolist() == [5, 6]
    assert (study.data_summary["steps"], study.data_summary["dropped"]["no_steps"]) == (2, 5)
    assert "model.burn_in" in folder.refusal(model={"burn_in": "2d"})


def test_settings_come_from_the_file(folder, noise):
    folder.walk(WALK)
    model = {
        "habitat": ["a", "a ^ 2"],
        "memories": ["Reference"],
        "learning": "Linear",
        "fixed": {"habitat": {"a^2": -1}, "step_shape": 1},
        "bounds": {"habitat.a": [-2, 2]},
    }
    layers = {"a": folder.raster("a.tif", noise)}
    study = folder.load(layers=layers, model=model, optimiser={"particles": 9})
    settings = study.model
    assert (settings.memories, settings.learning, study.optimiser.particles) == (
        ("reference",),
        "linear",
        9,
    )
    assert settings.fixed == {"habitat.a^2": -1, "step_shape": 1}
    assert settings.bounds == {"habitat.a": (-2, 2)}
    assert (settings.max_step, settings.max_learning_distance) == (150, 400)


@pytest.mark.parametrize(
    ("tracks", "model", "words"),
    [
        ({"interval": None}, {}, "tracks.interval is missing"),
        ({"interval": 6}, {}, "tracks.interval: 6 is not a duration"),
        ({"interval": "5h", "tolerance": "1min"}, {}, "No animal has two fixes 5h apart"),
        ({"tolerance": "3h"}, {}, "less than half of interval"),
        ({"files": "none.csv"}, {}, "none.csv does not exist"),
        ({"crs": "UTM"}, {}, "tracks.crs: 'UTM' is not"),
        ({"timezone": "Rome"}, {}, "tracks.timezone"),
        ({"start": "soon"}, {}, "tracks.start"),
        ({"exclude": "b"}, {}, "no animal 'b'"),
        ({"columns": {"x": "x"}}, {}, "both x and y"),
        ({"columns": {"time": "when"}}, {}, "tracks.columns.time is 'when'"),
        ({"burn_in": "3d"}, {}, "belongs under [model]"),
        ({}, {"max_stp": 1}, "did you mean max_step?"),
        ({}, {"max_step": "7 km"}, "model.max_step: must be a plain number"),
        ({}, {"max_step": float("nan")}, "model.max_step"),
        ({}, {"max_step": 7}, "at least a cell"),
        ({}, {"max_step": 20_000}, "coarser cell under [grid]: 14 m"),
        ({}, {"max_learning_distance": 3000}, "the limit is 256"),
        ({}, {"habitat": ["slope"]}, "'slope' is not a layer"),
        ({}, {"learning": "fast"}, "'saturating' or 'linear'"),
        ({}, {"memories": ["working"]}, "needs reference"),
        ({}, {"fixed": {"reference_decay": 2}}, "between 0 and 1"),
        ({}, {"fixed": {"habitat.a": 2}}, "not a parameter"),
        ({}, {"fixed": {"baseline": 2}, "learning": "linear"}, "always 1"),
        ({}, {"fixed": {"working_decay": 1}, "memories": []}, "does not list"),
        ({}, {"fixed": {"working_decay": 0.1, "reference_decay": 0.2}}, "must allow"),
        ({}, {"bounds": {"step_shape": [2, 1]}}, "[lowest, highest]"),
        ({}, {"bounds": {"step_shape": [2]}}, "[lowest, highest]"),
        ({}, {"bounds": {"step_shape": [1, 2]}, "fixed": {"step_shape": 1}}, "keep one"),
    ],
)
def test_a_wrong_key_is_named(folder, tracks, model, words):
    folder.walk(WALK)
    assert words in folder.refusal(tracks, model=model)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('files = ["C:\\Users\\me\\t.csv"]', "with / instead"),
        ("interval = “6h”", "plain quotes"),
        ("interval = 6h", "go in quotes"),
    ],
)
def test_bad_toml_shows_its_line(folder, line, words):
    with pytest.raises(InputError, match=f"(?s)line 2.*{words}"):
        load_study(folder.path / folder.write(f"\ufeff[tracks]\n{line}\n", "s.toml"))


@pytest.mark.parametrize("filler", ["1899-12-31", "2024-05-06"])
def test_the_date_that_r_puts_before_a_time_of_day_is_ignored(folder, filler):
    rows = [
        f"a,2020-01-{13 + i // 4},{filler} {6 * (i % 4):02}:00:00,{500105 + 20 * i},4999895"
        for i in range(9)
    ]
    folder.write("\n".join(["animal,date,time,x,y", *rows]).replace(" 00:00:00", ""))
    times = folder.times(folder.load())
    assert (len(times), times[1], times[8]) == (9, "2020-01-13T06:00:00", "2020-01-15T00:00:00")


@pytest.mark.parametrize(("day", "last"), [("2020-03-29", "21:30:00"), ("2020-10-25", "22:30:00")])
def test_a_last_day_ends_at_local_midnight_when_the_clocks_change(folder, day, last):
    rows = [f"a,{day}T{hour}:30Z,{500105 + 20 * hour},4999895" for hour in range(18, 24)]
    folder.write("\n".join(["animal,time,x,y", *rows]))
    study = folder.load({"interval": "1h", "timezone": "Europe/Rome", "end": day})
    assert folder.times(study)[-1] == f"{day}T{last}"


def test_a_collar_changes_animals_at_a_time_given_in_two_columns(folder):
    folder.walk([(10, col) for col in range(10, 22)], animal="7")
    table = [
        "animal,collar,start_date,start_time,end_date,end_time",
        "Ada,7,2020-01-13,05:00,2020-01-14,12:00",
        "Bo,7,2020-01-14,12:00,2020-01-15,",
    ]
    study = folder.load({"deployments": folder.write("\n".join(table), "worn.csv")})
    ada, bo = folder.times(study, 0), folder.times(study, 1)
    assert (ada[0], ada[-1]) == ("2020-01-13T06:00:00", "2020-01-14T06:00:00")
    assert (bo[0], bo[-1]) == ("2020-01-14T12:00:00", "2020-01-15T18:00:00")


def test_months_of_burn_in_are_not_taken_for_minutes(folder):
    folder.walk([(10, col) for col in range(10, 22)])
    assert "minutes or months" in folder.refusal(model={"burn_in": "3m"})
    assert folder.load(model={"burn_in": 0}).tracks[0].burn_in == 0
