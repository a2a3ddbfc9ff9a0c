"""What has tripped the users of other tools."""

import numpy as np
import pyproj
from rasterio.transform import Affine


def fixes(times, header="animal,time,x,y"):
    rows = [f"a,{time},{500105 + 10 * i},4999895" for i, time in enumerate(times)]
    return "\n".join([header, *rows])


def test_interleaved_animals_are_scheduled_apart(folder):
    cells = [(0, 0), (500, 0), (0, 1), (500, 1), (0, 2), (500, 2)]
    folder.walk(cells, [*"ababab"], [0, 0.001, 6, 6.001, 12, 12.001])
    study = folder.load()
    assert (folder.cells(study, 0), folder.cells(study, 1)) == (cells[::2], cells[1::2])
    folder.write((folder.path / "tracks.csv").read_text().replace("animal", "reh"))
    assert "several animals" in folder.refusal()


def test_the_nearest_fix_is_taken_not_the_first(folder):
    folder.walk([(0, i) for i in range(6)], hours=[0, 5.5, 5.95, 6.3, 11.6, 12.1])
    assert folder.cells(folder.load()) == [(0, 0), (0, 2), (0, 5)]


def test_degrees_are_never_metres(folder):
    folder.write("x,y\n15.00,45.1\n15.00,45.11\n15.00,45.12")
    assert "look like degrees, but tracks.crs is EPSG:32633" in folder.refusal()
    assert "look like degrees, but tracks.crs is not set" in folder.refusal({"crs": None})
    assert abs(folder.load({"crs": 4326}).data_summary["step_length"]["mean"] - 1111) < 10
    folder.walk([(0, 0), (0, 1)])
    assert "cannot be degrees" in folder.refusal({"crs": 4326})


def test_a_step_of_zero_length_is_a_step(folder):
    folder.walk([(3, 3), (3, 3), (3, 4)])
    study = folder.load()
    assert folder.cells(study) == [(3, 3), (3, 3), (3, 4)]
    assert (study.data_summary["steps"], study.data_summary["step_length"]["mean"]) == (2, 5)


def test_date_and_time_in_two_columns(folder):
    folder.write(fixes(["13.01.2020,18:00:00", "14.01.2020,0:00:00"], "animal,Date,Time,x,y"))
    expected = ["2020-01-13T18:00:00", "2020-01-14T00:00:00"]
    assert folder.times(folder.load()) == expected
    folder.write(fixes(["13.01.2020,18:00", "14.01.2020,0:00"], "animal,Date,Uhr,x,y"))
    assert folder.times(folder.load({"columns": {"time": "Uhr"}})) == expected


def test_an_animal_with_one_fix_is_accounted_for(folder):
    folder.walk([(0, 0), (0, 1), (0, 2)], ["lone", "b", "b"])
    study = folder.load()
    assert [track.animal for track in study.tracks] == ["b"]
    lone = study.data_summary["by_animal"][0]
    assert (lone["animal"], lone["rows"], lone["dropped"]) == ("lone", 1, {"no_steps": 1})


def test_times_that_a_spreadsheet_cut(folder):
    folder.write(fixes(["00:53.0", "01:12.0"]))
    message = folder.refusal()
    assert "row 2" in message and "spreadsheet has cut" in message


def test_blank_animals_join_no_track(folder):
    folder.walk([(0, 0), (0, 1), (0, 2), (0, 3)], ["a", "a", "", "a"])
    study = folder.load()
    assert folder.cells(study) == [(0, 0), (0, 1), None, (0, 3)]
    assert study.data_summary["dropped"] == {"no_animal": 1}


def test_daylight_saving_keeps_the_order(folder):
    hours = ["00:00+02", "01:00+02", "02:00+02", "02:00+01", "03:00+01", "04:00+01"]
    folder.write(fixes(f"2020-10-25 {hour}" for hour in hours))
    zoned = folder.load({"interval": "1h"})
    assert folder.cells(zoned) == [(10, col) for col in range(10, 16)]
    assert folder.times(zoned)[::5] == ["2020-10-24T22:00:00", "2020-10-25T03:00:00"]
    folder.write(fixes(f"2020-10-25 {hour[:5]}" for hour in hours))
    local = folder.load({"interval": "1h", "timezone": "europe/rome"})
    assert folder.cells(local) == [(10, 10), (10, 11), None, None, (10, 14), (10, 15)]
    assert local.tracks[0].times.tolist() == zoned.tracks[0].times.tolist()
    assert local.data_summary["dropped"] == {"ambiguous_time": 2}


def test_day_and_month_are_not_swapped(folder):
    folder.write(fixes(["01/02/2020 00:00", "01/02/2020 06:00"]))
    assert 'date_order = "dmy" (01 February 2020)' in folder.refusal()
    assert folder.times(folder.load({"date_order": "dmy"}))[0] == "2020-02-01T00:00:00"
    assert folder.times(folder.load({"date_order": "MDY"}))[0] == "2020-01-02T00:00:00"


def test_tracks_and_layer_in_different_systems(folder):
    folder.walk([(10, 10), (20, 30)])
    x, y = pyproj.Transformer.from_crs(32633, 3035, always_xy=True).transform(500305, 4999795)
    values = np.zeros((101, 101), "float32")
    values[50, 50] = 0.5
    affine = Affine(10, 0, x - 505, 0, -10, y + 505)
    layers = {"spot": folder.raster("s.tif", values, crs="EPSG:3035", transform=affine)}
    study = folder.load(layers=layers, model={"standardize": False})
    row, col = study.tracks[0].rows[1], study.tracks[0].cols[1]
    assert study.blocks[row // 128, col // 128][0, row % 128, col % 128] == 0.5
    message = folder.refusal({"crs": 32634}, layers=layers)
    assert "No fix lies on layer spot" in message and "tracks.crs" in message
