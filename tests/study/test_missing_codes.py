"""One rule tells codes from values in rasters, fields and covariates."""

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely

from rovedist.study.missing_codes import judge

RAW = {"standardize": False, "max_step": 600}
RANDOM = np.random.default_rng(5)
NDVI = RANDOM.integers(3500, 8500, 100).astype(float)


def write(folder, kind, values, nodata=None):
    """Returns the tables of a study in which a raster, a field or a covariate has 100 values."""
    keys = {} if nodata is None else {"nodata": nodata}
    folder.walk([(20 + 7 * i % 23, 20 + 5 * i % 29) for i in range(100)])
    if kind == "raster":
        cells = np.kron(values.reshape(10, 10), np.ones((6, 6))).astype("float32")
        return {"layers": {"a": {"file": folder.raster("a.tif", cells)} | keys}}
    if kind == "field":
        top, left = (
            folder.top - 60 * (np.arange(100) // 10),
            folder.left + 60 * (np.arange(100) % 10),
        )
        shapes = shapely.to_wkb(shapely.box(left, top - 60, left + 60, top))
        file = folder.path / "a.shp"
        pyogrio.raw.write(file, shapes, [values], ["v"], crs=folder.crs, geometry_type="Polygon")
        layer = {"file": "a.shp", "field": "v", "kind": "continuous"} | keys
        return {"layers": {"a": layer}, "grid": {"cell": 10}}
    lines = (folder.path / "tracks.csv").read_text().split("\n")
    folder.write("\n".join(map("{},{}".format, lines, ["Temp (°C)", *values])))
    tracks = {"covariates": ["temp"], "drop": "no_covariate"} | (
        {"nodata": {"temp": nodata}} if keys else {}
    )
    return {"tracks": tracks, "layers": {"a": folder.raster("a.tif", RANDOM.random((60, 60)))}}


def read(folder, kind, values, nodata=None):
    """The value that became of the sixth, and the notes."""
    crossed = {"habitat": ["a:temp"]} if kind == "covariate" else {}
    study = folder.load(**write(folder, kind, values, nodata), model=RAW | crossed)
    if kind == "covariate":
        (track,) = study.tracks
        found = track.conditions.covariates["temp"][4] if track.observed[5] else np.nan
    else:
        found = folder.at(study, 3, 33)[0]
    return found, " ".join(study.data_summary["notes"])


@pytest.mark.parametrize("kind", ["raster", "field", "covariate"])
@pytest.mark.parametrize("code", [-9999, -999.9, -99, 99999])
def test_a_far_code_is_no_data_and_is_named(folder, kind, code):
    values = RANDOM.normal(4, 6, 100).round(1)
    values[5] = code
    found, notes = read(folder, kind, values)
    assert np.isnan(found) and f"holds {code}," in notes


@pytest.mark.parametrize("kind", ["raster", "field", "covariate"])
@pytest.mark.parametrize("value", [-9999, -999, 0, 255])
def test_a_code_among_the_values_is_one(folder, kind, value):
    values = value + RANDOM.permutation(100) * 2.0 - 99
    values[5] = value
    found, notes = read(folder, kind, values)
    assert found == value and "holds" not in notes


@pytest.mark.parametrize("kind", ["raster", "field", "covariate"])
def test_a_far_zero_is_asked_about(folder, kind):
    values = np.where(np.arange(100) == 5, 0, NDVI)
    assert "Is 0 a value?" in folder.refusal(**write(folder, kind, values))
    assert np.isnan(read(folder, kind, values, [0])[0])
    assert read(folder, kind, values, [])[0] == 0


@pytest.mark.parametrize(
    "values",
    [np.arange(10, 101), np.arange(3, 40), RANDOM.lognormal(3, 1, 500), [1], [20, 40, 60, 80, 100]],
)
def test_the_zero_of_a_cover_a_height_or_a_count_is_not_in_doubt(values):
    assert not judge([np.append(values, 0.0)]).doubtful_zero


def test_a_fill_value_among_the_values_gives_itself_away_by_its_numbers():
    ndvi = RANDOM.integers(-10_000, 10_000, 50_000).astype(float)
    assert judge([np.append(ndvi, [-9999] * 2)]).measured == [-9999]
    assert judge([np.append(ndvi, [-9999] * 500)]).codes == [-9999]


@pytest.mark.parametrize(
    ("value", "packing", "tags"),
    [(32767, (0.5, 100), {}), (-9999, (0.5, 100), {}), (255, (1, 0), {"valid_range": "0, 255"})],
)
def test_what_a_file_declares_comes_first(folder, value, packing, tags):
    folder.walk([(20, 20), (22, 25), (24, 21)])
    stored = RANDOM.integers(0, 100, (60, 60)).astype("int16")
    stored[3, 3] = value
    with rasterio.open(folder.path / folder.raster("a.tif", stored, nodata=-32767), "r+") as file:
        file.scales, file.offsets = packing[:1], packing[1:]
        file.update_tags(1, **tags)
    study = folder.load(layers={"a": "a.tif"}, model=RAW)
    assert folder.at(study, 3, 3)[0] == value * packing[0] + packing[1]


@pytest.mark.parametrize(
    "tags", [{"valid_range": "0, 255"}, {"valid_range": "0, 250", "flag_values": "250"}]
)
def test_a_range_that_includes_the_flags_does_not_make_them_values(folder, tags):
    folder.walk([(20, 20), (22, 25), (24, 21)])
    stored = RANDOM.integers(0, 100, (60, 60)).astype("uint8")
    stored[3, 3] = 250
    with rasterio.open(folder.path / folder.raster("a.tif", stored), "r+") as file:
        file.update_tags(1, **tags)
    assert np.isnan(folder.at(folder.load(layers={"a": "a.tif"}), 3, 3)[0])
