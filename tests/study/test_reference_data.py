"""Other people's real files."""

import numpy as np
import pandas as pd
import pytest
import rasterio

from rovedist.commands.init import init
from rovedist.study.load import load_study

pytestmark = pytest.mark.slow

LAYERS = ("slope", "tree_cover", "reforested", "agriculture")


def test_cells_are_those_of_the_authors(reference_data):
    study = load_study(reference_data / "aspromonte/study.toml")
    counts = [study.data_summary[key] for key in ("animals", "rows", "fixes", "steps")]
    assert counts == [17, 19186, 17960, 17136]
    theirs = pd.read_csv(reference_data / "aspromonte/published/objective_function_detail.csv")
    x, y = study.grid.centres(*np.hstack([[track.rows, track.cols] for track in study.tracks]))
    seen = ~np.isnan(x)
    assert np.array_equal((1712800 - y[seen]) // 25, theirs.r_patch[seen])
    assert np.array_equal((x[seen] - 4816200) // 25, theirs.c_patch[seen])


def test_the_format_of_the_authors_gives_the_same_study(reference_data, folder):
    source, layers = reference_data / "aspromonte", {}
    for name in LAYERS:
        with rasterio.open(source / f"landscape/{name}.tif") as file:
            values = file.read(1)
        corner = rasterio.Affine(25, 0, 0, 0, -25, 30000)
        profile = {"driver": "AAIGrid", "crs": None, "nodata": -9999, "transform": corner}
        layers[name] = folder.raster(f"{name}.asc", values, **profile)
    tracks = {"files": str(source / "published/Aspromonte_roedeer_traj.txt"), "crs": None}
    theirs = folder.load(tracks, layers=layers, model={"standardize": False, "max_step": 7000})
    ours = load_study(source / "study.toml")
    for a, b in zip(ours.tracks, theirs.tracks, strict=True):
        assert np.array_equal([a.rows, a.cols], [b.rows, b.cols])
    assert ours.blocks.keys() == theirs.blocks.keys()
    for block, values in ours.blocks.items():
        np.testing.assert_array_equal(values, theirs.blocks[block])


def test_degrees_and_metres_of_a_database_export_give_the_same_cells(reference_data, folder):
    file = reference_data / "aspromonte/published/regularized_data_final.csv"
    layers = {"slope": str(reference_data / "aspromonte/landscape/slope.tif")}
    chosen = folder.load({"files": str(file), "crs": 3035}, layers=layers)
    assert chosen.data_summary["files"][0]["columns"]["x"] == "x_3035"
    degrees, metres = (
        folder.load({"files": str(file), "crs": None, "columns": {"x": x, "y": y}}, layers=layers)
        for x, y in (("x", "y"), ("x_3035", "y_3035"))
    )
    table = pd.read_csv(file, sep=";").dropna(subset="x")
    table["time"] = pd.to_datetime(table.acquisition_time).dt.tz_localize(None)
    inside = (table[["x_3035", "y_3035"]] % 25 - 12.5).abs().max(axis=1) < 11.5
    assert (metres.data_summary["animals"], metres.data_summary["fixes"]) == (13, len(table))
    for a, b in zip(degrees.tracks, metres.tracks, strict=True):
        moved = a.times[(a.rows != b.rows) | (a.cols != b.cols)]
        assert not (inside & (table.animals_id == int(a.animal)) & table.time.isin(moved)).any()


def test_lotek_times(reference_data, folder):
    lotek = reference_data / "collars/lotek"
    study = load_study(init([lotek / "lotek.CSV"], {}, folder.path / "a.toml"))
    assert [track.animal for track in study.tracks] == ["WHI-29", "WHI-07", "WHI-26", "WHI-12"]
    assert folder.times(study)[:2] == ["2018-10-01T07:00:29", "2018-10-01T20:00:48"]
    study = load_study(init([lotek / "lotek_from_collar.csv"], {}, folder.path / "b.toml"))
    assert folder.times(study)[:2] == ["2017-12-19T08:01:00", "2017-12-19T14:01:00"]
    assert study.data_summary["dropped"]["no_coordinates"] == 1


def test_red_deer_keep_their_steps(reference_data, folder):
    deer = reference_data / "collars/red-deer"
    path = init([deer / "deer.csv"], {"forest": deer / "forest.tif"}, folder.path / "s.toml")
    assert 'crs = "EPSG:3035"' in path.read_text()
    study = load_study(path)
    assert (study.interval, study.grid.cell) == (6 * 3600, 25)
    assert study.data_summary["steps"] >= 780


def test_fishers_need_only_the_line_that_init_offers(reference_data, folder):
    fishers = reference_data / "collars/fishers"
    layers = {name: fishers / f"{name}.tif" for name in ("elevation", "landuse", "popden")}
    path = init([fishers / "fishers.csv.gz"], layers, folder.path / "s.toml")
    path.write_text(path.read_text().replace("# drop =", "drop ="))
    study = load_study(path)
    data_summary = study.data_summary
    assert [track.animal for track in study.tracks] == ["F1", "F2", "M1", "M2", "M3", "M4"]
    assert (study.interval, data_summary["dropped"]["no_coordinates"]) == (1800, 14443)
    assert (
        data_summary["fixes"] + sum(data_summary["dropped"].values())
        == data_summary["rows"]
        == 47347
    )
    assert data_summary["reference_classes"] == {"landuse": "50"}
