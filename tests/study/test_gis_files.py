"""Shapes and fixes give the same study whichever GIS file they come in."""

import json
import os
import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rovedist import api
from rovedist.forecast.boundary import read_boundary
from rovedist.forecast.sites import read_sites
from rovedist.study.layers.landscape import Landscape, layer_transforms
from rovedist.study.layers.sources import files_of
from rovedist.study.projection import LONLAT, transform

RAW = {"standardize": False, "max_step": 400, "max_learning_distance": 50}
DRIVERS = {".gdb": "OpenFileGDB", ".kml": "KML", ".gpx": "GPX"}


def write(folder, name, shapes, crs="EPSG:32633", far=(), options=None, **fields):
    """Shapes are in metres east and south of the folder's corner, and `far` ones in `crs`."""

    def place(x, y):
        return transform(folder.left + x, folder.top - y, folder.crs, crs or LONLAT)

    shapes = [*shapely.transform(shapes, place, interleaved=False), *far]
    kinds = {it.geom_type for it in shapes}
    pyogrio.raw.write(
        folder.path / name,
        shapely.to_wkb(shapes),
        [np.array(it, object) for it in fields.values()],
        [*fields],
        crs=crs,
        driver=DRIVERS.get(Path(name).suffix),
        geometry_type=kinds.pop() if len(kinds) == 1 else "Unknown",
        **(options or {}),
    )
    return name


def zipped(folder, name, *members):
    with zipfile.ZipFile(folder.path / name, "w") as archive:
        for member in members:
            archive.write(member, Path("data") / member.relative_to(folder.path))
        archive.writestr("__MACOSX/data/._a.shp", "x")
        archive.writestr("README.txt", "Synthetic.")
    return name


def load(folder, **layer):
    folder.walk([(20 + i, 20 + i % 3) for i in range(9)])
    return folder.load(layers={"a": layer}, grid={"cell": 10}, model=RAW)


def cells(study):
    return np.array([study.blocks[block] for block in sorted(study.blocks)])


@settings(max_examples=25, suppress_health_check=list(HealthCheck), deadline=None)
@given(
    seed=st.integers(0, 999),
    corners=st.integers(3, 7),
    crs=st.sampled_from(["EPSG:32633", "EPSG:3035", "EPSG:3857", LONLAT]),
    suffix=st.sampled_from([".gpkg", ".shp", ".geojson", ".fgb", ".gdb"]),
    nesting=st.integers(0, 2),
    distance=st.booleans(),
)
def test_random_shapes_give_the_same_cells_however_they_are_written(
    folder, seed, corners, crs, suffix, nesting, distance
):
    """Most polygons through random corners cross themselves."""
    folder.path, rng = Path(tempfile.mkdtemp(dir=folder.path)), np.random.default_rng(seed)
    polygons = [*shapely.polygons(rng.uniform(50, 450, (2, corners, 2)))]
    collapsed = shapely.Polygon([(30, 30)] * 4)
    far = [shapely.box(100, -5, 110, 5), shapely.box(-180, -89, 180, -60)] * (crs == LONLAT)
    name = write(folder, "a" + suffix, [*polygons, collapsed], crs, far)
    for depth in range(nesting):
        parts = [it for it in folder.path.rglob("*") if it.is_file()]
        name = zipped(folder, f"{depth}.zip", *([folder.path / name] if depth else parts))
    study = load(folder, file=name, **({"kind": "distance"} if distance else {}))
    rows, cols = np.mgrid[:50:2, :50:2].reshape(2, -1)
    found = np.array([folder.at(study, *cell)[0] for cell in zip(rows, cols, strict=True)])
    points = shapely.points(10 * cols + 5, 10 * rows + 5)
    valid = shapely.GeometryCollection([*shapely.make_valid(polygons)])
    metres = shapely.distance(points, valid)
    if distance:
        np.testing.assert_allclose(found, metres, atol=0.05)
    else:
        clear = shapely.distance(points, shapely.union_all(shapely.boundary(polygons))) > 0.05
        np.testing.assert_array_equal(found[clear], metres[clear] == 0)


@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize(("lon", "lat"), [(-109, 45), (179.9995, -17), (15, 79), (60, -86)])
def test_an_ocean_round_the_world_leaves_the_animals_on_land(folder, west, lon, lat):
    middle = (lon - west) % 360 + west
    ocean = shapely.box(west, -90, west + 360, 90)
    for turn in (-360, 0, 360):
        ocean -= shapely.box(middle + turn - 3, lat - 0.01, middle + turn + 3, lat + 1)
    write(folder, "sea.gpkg", [], LONLAT, [ocean])
    folder.write("lon,lat\n" + "".join(f"{lon},{lat + i / 1000}\n" for i in range(4)))
    layers = {"a": {"file": "sea.gpkg", "kind": "distance"}}
    study = folder.load({"crs": None}, layers=layers, grid={"cell": 20}, model=RAW)
    row, col = study.tracks[0].rows[0], study.tracks[0].cols[0]
    assert study.blocks[row // 128, col // 128][0, row % 128, col % 128] == pytest.approx(
        1113, abs=25
    )


SQUARES = [shapely.box(100 * i, 0, 100 * i + 100, 400) for i in range(1, 4)]


def test_classes_that_differ_in_case_or_are_called_none_are_classes(folder):
    file = write(folder, "a.shp", SQUARES, use=["Tr", "TR", "None"])
    study = load(folder, file=file, field="use", reference="outside")
    assert [band.name for band in study.bands] == ["a_None", "a_TR", "a_Tr"]
    assert [folder.at(study, 9, col).argmax() for col in (15, 25, 35)] == [2, 1, 0]
    assert "differ only in case" in " ".join(study.data_summary["notes"])
    near = load(folder, file=file, field="use", kind="distance", classes=["Tr"])
    assert folder.at(near, 9, 25)[0] == 55


def test_a_stored_source_from_before_case_counted_keeps_its_classes(folder):
    write(folder, "a.shp", SQUARES, use=["wood", "Wood", "crop"])
    study = load(
        folder, file="a.shp", field="use", groups={"wood": ["wood", "Wood"], "c": ["crop"]}
    )
    source = {"layer": "a", "file": str(folder.path / "a.shp"), "vector": "classes"}
    source |= {"column": "use", "labels": ["crop", "wood"]}
    stored = {"layers": [{"source": source, "codes": True, "levels": [[2], [1], [0]]}]}
    blocks = Landscape(study.grid, study.bands, stored).read(study.blocks)
    np.testing.assert_array_equal([blocks[it] for it in sorted(blocks)], cells(study))


@pytest.mark.parametrize(("encoding", "declared"), [("UTF-8", None), ("cp1252", "UTF-8")])
def test_a_shapefile_in_another_encoding_asks_for_it(folder, encoding, declared):
    write(folder, "a.shp", SQUARES, options={"encoding": encoding}, use=["Grün", "Öde", "Wald"])
    (folder.path / "a.cpg").unlink()
    if declared:
        folder.write(declared, "a.cpg")
    assert load(folder, file="a.shp").bands[0].kind == "indicator"
    assert "encoding = " in folder.refusal(layers={"a": {"file": "a.shp", "field": "use"}})
    study = load(folder, file="a.shp", field="use", encoding=encoding, reference="outside")
    assert [band.name for band in study.bands] == ["a_Grün", "a_Wald", "a_Öde"]


def test_a_table_in_another_encoding_asks_for_it(folder):
    folder.walk([(0, 0), (1, 1), (2, 3)], animal="Björk")
    text = (folder.path / "tracks.csv").read_text()
    for encoding in ("cp1252", "utf-16"):
        (folder.path / "tracks.csv").write_text(text, encoding=encoding)
        assert "encoding = " in folder.refusal()
        assert folder.load({"encoding": encoding}).tracks[0].animal == "Björk"


@pytest.mark.parametrize("name", ["a.shp", "a.zip"])
def test_an_edit_is_seen_though_it_keeps_the_size_and_the_time(folder, name):
    found = []
    for labels in (["aa", "bb", "bb"], ["bb", "aa", "bb"]):
        write(folder, "a.shp", SQUARES, use=labels)
        parts = sorted(it for it in folder.path.glob("a.*") if it.suffix != ".zip")
        zipped(folder, "a.zip", *parts)
        for file in folder.path.glob("a.*"):
            os.utime(file, (0, 0))
        study = load(folder, file=name, field="use", classes=["aa"])
        found.append(folder.at(study, 9, 15)[0])
    assert found == [1, 0]
    files = files_of(layer_transforms(study.sources)[0].source)
    assert sorted(files) == (parts if name == "a.shp" else [folder.path / name])


def test_degrees_without_a_prj_are_not_taken_for_metres(folder):
    with pytest.warns(UserWarning, match="crs"):
        file = write(folder, "a.shp", SQUARES, None)
    assert cells(load(folder, file=file, crs=LONLAT)).any()
    for crs in (folder.crs, None):
        message = folder.refusal({"crs": crs}, layers={"a": file})
        assert "layers.a" in message and "look like degrees" in message


def test_a_file_that_is_neither_raster_nor_shapes_gets_both_reasons(folder):
    write(folder, "a.shp", SQUARES)
    (folder.path / "a.shx").unlink()
    folder.walk([(0, 0), (1, 1)])
    assert "a.shx" in folder.refusal(layers={"a": "a.shp"})
    assert "a.shx" in folder.refusal({"files": "a.shp"})


@pytest.mark.parametrize(("kind", "x"), [("polygon.", 15), ("Polygon", "NaN")])
def test_a_damaged_shape_is_not_left_out_in_silence(folder, kind, x):
    file = folder.path / write(folder, "a.geojson", SQUARES, LONLAT)
    data = json.loads(file.read_text())
    data["features"][0]["geometry"] = None
    file.write_text(json.dumps(data))
    assert cells(load(folder, file="a.geojson")).any()
    data["features"][0]["geometry"] = {"type": kind, "coordinates": "RING"}
    ring = f"[[[15, 45], [{x}, 46], [16, 46], [15, 45]]]"
    file.write_text(json.dumps(data).replace('"RING"', ring))
    assert "feature 1 is damaged" in folder.refusal(layers={"a": "a.geojson"})


STEPS = [(20 + i, 20 + i % 3) for i in range(6)]
POINTS = shapely.points([(10 * col + 5, 10 * row + 5) for row, col in STEPS])
TIMES = [f"2020-01-{13 + i // 4}T{6 * (i % 4):02}:00:00" for i in range(6)]


@pytest.mark.parametrize(
    ("name", "crs", "multi"),
    [
        ("f.gpkg", "EPSG:3857", False),
        ("f.shp", "EPSG:3035", True),
        ("f.geojson", LONLAT, True),
        ("f.kml", LONLAT, False),
        ("f.gdb", "EPSG:32633", False),
    ],
)
def test_fixes_are_read_in_their_files_own_system(folder, name, crs, multi):
    points = shapely.multipoints(POINTS[:, None]) if multi else POINTS
    write(folder, name, points, crs, animal=["a"] * 6, acq_time=TIMES, X=["1"] * 6, Y=["2"] * 6)
    study = folder.load({"files": name, "crs": None}, grid={"cell": 10, "crs": folder.crs})
    assert folder.cells(study) == STEPS and folder.times(study) == TIMES
    if crs != folder.crs:
        assert "delete tracks.crs" in folder.refusal({"files": name})
    started = api.load_study(api.init([folder.path / name], {}, folder.path / "new.toml"))
    assert started.data_summary["step_length"]["longest"] < 30


def test_the_tracks_of_a_gpx_file(folder):
    lon, lat = transform(
        *(shapely.get_coordinates(POINTS) * [1, -1] + [5e5, 5e6]).T, folder.crs, LONLAT
    )
    points = "".join(
        f'<trkpt lat="{y}" lon="{x}"><time>{time}Z</time></trkpt>'
        for x, y, time in zip(lon, lat, TIMES, strict=True)
    )
    tracks = "".join(
        f"<trk><name>{it}</name><trkseg>{points}</trkseg></trk>" for it in ("Ada", "Bo")
    )
    folder.write(f'<?xml version="1.0"?><gpx version="1.1" creator="a">{tracks}</gpx>', "f.gpx")
    study = folder.load({"files": "f.gpx", "crs": None}, grid={"cell": 10, "crs": folder.crs})
    assert [it.animal for it in study.tracks] == ["Ada", "Bo"]
    assert folder.cells(study, 1) == STEPS and folder.times(study) == TIMES


def test_files_in_different_systems_are_brought_together(folder):
    write(folder, "a.gpkg", POINTS, "EPSG:3857", time=TIMES)
    write(folder, "b.gpkg", POINTS, LONLAT, time=TIMES)
    study = folder.load({"files": "*.gpkg", "crs": None}, grid={"cell": 10, "crs": folder.crs})
    assert folder.cells(study, 0) == folder.cells(study, 1) == STEPS


def test_what_is_no_fix_is_refused(folder):
    write(folder, "a.gpkg", [shapely.multipoints(POINTS)], time=TIMES[:1])
    assert "row 1 has several points" in folder.refusal({"files": "a.gpkg"})
    assert "holds no points" in folder.refusal({"files": write(folder, "b.gpkg", SQUARES)})


def test_sites_and_a_boundary_that_crosses_itself(folder):
    write(folder, "s.gpkg", POINTS[:2], "EPSG:3035", site=["A", "B"])
    sites = read_sites(folder.path / "s.gpkg")
    assert (sites.names, sites.crs) == (["A", "B"], "EPSG:3035")
    write(folder, "b.kml", [shapely.Polygon([(0, 0), (100, 100), (100, 0), (0, 100)])], LONLAT)
    shutil.move(folder.path / zipped(folder, "b.zip", folder.path / "b.kml"), folder.path / "b.kmz")
    assert read_boundary(folder.path / "b.kmz", folder.crs).area == pytest.approx(5000, rel=1e-3)
