import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from rovedist.study.layers.distance import distances_to
from rovedist.study.projection import LONLAT, transform

RAW = {"standardize": False, "max_step": 600}
CELLS = [(0, 0), (21, 22), (30, 7), (45, 50), (-20, 70)]


def write(folder, name, shapes, crs="EPSG:32633", layer=None, **fields):
    """Shapes are given in metres east and south of the folder's corner."""
    target = crs or folder.crs
    placed = shapely.transform(
        shapes,
        lambda x, y: transform(folder.left + x, folder.top - y, folder.crs, target),
        interleaved=False,
    )
    values = [np.array(it, object if isinstance(it[0], str) else None) for it in fields.values()]
    pyogrio.raw.write(
        folder.path / name,
        shapely.to_wkb(placed),
        values,
        [*fields],
        layer=layer,
        crs=crs,
        geometry_type="Unknown",
        append=bool(layer) and (folder.path / name).exists(),
    )
    return name


def load(folder, **layer):
    folder.walk([(20 + i, 20 + i % 3) for i in range(17)])
    return folder.load(layers={"it": layer}, grid={"cell": 10}, model=RAW)


def values(folder, study):
    return np.array([folder.at(study, *cell) for cell in CELLS])


ROAD = shapely.LineString([(0, 100), (333, 217), (350, 900)])
LANE = shapely.LineString([(-9000, 0), (100, 480)])
LAKE = shapely.box(400, 300, 900, 800).difference(shapely.box(480, 420, 560, 500))
WOOD, FIELD = shapely.box(0, 0, 250, 260), shapely.box(0, 260, 250, 400)
POINTS = shapely.points([(10 * col + 5, 10 * row + 5) for row, col in CELLS])


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", "EPSG:32633"), ("a.shp", "EPSG:3035"), ("a.geojson", LONLAT)]
)
@pytest.mark.parametrize(
    "shapes",
    [[ROAD, LANE], [LAKE, WOOD], [shapely.Point(90_000, 50), shapely.Point(3, 4)]],
    ids=["lines", "polygons", "points"],
)
def test_distances_are_exact_in_any_format_and_system(folder, name, crs, shapes):
    study = load(folder, file=write(folder, name, shapes, crs), kind="distance")
    expected = shapely.distance(POINTS, shapely.GeometryCollection(shapes))
    np.testing.assert_allclose(
        values(folder, study)[:, 0], expected, atol=0.5 * (crs != folder.crs) + 1e-3
    )
    assert study.bands[0].unit == "m"


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([5.0, 60.0, 3000.0]))
def test_the_distance_kernel_agrees_with_geos(seed, spread):
    rng, found = np.random.default_rng(seed), np.empty((37, 37))
    ends = rng.normal(18, spread, (40, 1, 2)) + rng.normal(0, 4, (40, 2, 2))
    distances_to(ends.reshape(-1, 4), np.empty(40, np.int64), found)
    expected = shapely.distance(
        shapely.points(*np.indices(found.shape)), shapely.multilinestrings(ends)
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_features_are_chosen_by_layer_and_class(folder):
    write(folder, "map.gpkg", [ROAD, LANE], layer="roads", Type=["Main", "lane"])
    write(folder, "map.gpkg", [LAKE], layer="water")
    study = load(
        folder, file="map.gpkg", kind="distance", layer="roads", field="type", classes=["main"]
    )
    np.testing.assert_allclose(
        values(folder, study)[:, 0], shapely.distance(POINTS, ROAD), atol=1e-3
    )
    for keys, said in [
        ({}, "has the layers ['roads', 'water']"),
        ({"layer": "roads", "field": "kind"}, "no field 'kind', only Type"),
        ({"layer": "roads", "field": "type", "classes": ["rail"]}, "There are lane, Main"),
        ({"layer": "roads", "kind": "categorical"}, 'set kind = "distance"'),
    ]:
        assert said in folder.refusal(
            layers={"it": {"file": "map.gpkg", "kind": "distance"} | keys}
        )


def test_polygons_give_classes_a_mask_or_values(folder):
    file = write(
        folder,
        "a.gpkg",
        [WOOD, FIELD, LAKE],
        use=["wood", "crop/hay", "wood"],
        age=[80.5, 1.0, 3.0],
    )
    study = load(folder, file=file, field="use", reference="outside")
    assert [band.name for band in study.bands] == ["it_crop_hay", "it_wood"]
    assert values(folder, study).tolist() == [[0, 1], [0, 1], [1, 0], [0, 0], [0, 0]]
    assert values(folder, load(folder, file=file))[:, 0].tolist() == [1, 1, 1, 0, 0]
    crops = load(folder, file=file, field="use", classes=["crop/hay"])
    assert values(folder, crops)[:, 0].tolist() == [0, 0, 1, 0, 0]
    ages = load(folder, file=file, field="age", kind="continuous")
    np.testing.assert_equal(values(folder, ages)[:, 0], [80.5, 80.5, 1, np.nan, np.nan])


def test_a_file_that_does_not_say_where_it_lies(folder):
    with pytest.warns(UserWarning, match="crs"):
        file = write(folder, "a.shp", [ROAD], crs=None)
    assert values(folder, load(folder, file=file, kind="distance"))[0, 0] == pytest.approx(
        95.13, abs=0.01
    )
    far = load(folder, file=file, kind="distance", crs="EPSG:32634")
    assert any("No feature of layer it is near" in note for note in far.data_summary["notes"])
    assert "are not degrees" in folder.refusal(
        layers={"it": {"file": file, "kind": "distance", "crs": LONLAT}}
    )


def test_logarithms(folder, noise):
    study = load(folder, file=write(folder, "a.gpkg", [WOOD]), kind="distance", log=True)
    expected = np.log(shapely.distance(POINTS, WOOD).clip(5))
    np.testing.assert_allclose(values(folder, study)[:, 0], expected, rtol=1e-6)
    raster = folder.raster("a.tif", noise)
    assert "log_offset" in folder.refusal(layers={"it": {"file": raster, "log": True}})
    shifted = load(folder, file=raster, log=True, log_offset=9)
    assert folder.at(shifted, 3, 4)[0] == pytest.approx(np.log(noise[3, 4] + 9))


def test_classes_with_like_names_stay_apart(folder):
    file = write(folder, "a.gpkg", [WOOD, FIELD, LAKE], use=["a/b", "a&b", "Wald/Wiese"])
    study = load(folder, file=file, field="use", reference="wald/wiese")
    assert [band.name for band in study.bands] == ["it_a_b", "it_a_b_2", "it_outside"]
    assert values(folder, load(folder, file=file, field="use", classes=["outside"]))[
        :, 0
    ].tolist() == [0, 0, 0, 1, 1]


def test_without_classes_every_feature_counts_and_a_scale_applies(folder):
    file = write(folder, "a.gpkg", [ROAD, LANE], kind=["main", ""])
    study = load(folder, file=file, kind="distance", field="kind", scale=0.001, unit="km")
    expected = shapely.distance(POINTS, shapely.MultiLineString([ROAD, LANE])) / 1000
    np.testing.assert_allclose(values(folder, study)[:, 0], expected, atol=1e-6)
    assert study.bands[0].unit == "km"
