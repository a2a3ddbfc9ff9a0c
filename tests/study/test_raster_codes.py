"""Rasters whose stored numbers are not all values, against the same map in plain floats."""

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

from rovedist.errors import InputError
from rovedist.study.layers.unchanged import check_unchanged
from rovedist.study.missing_codes import judge

RAW = {"standardize": False}
VALUES = np.random.default_rng(2).integers(1, 90, (60, 60))
HOLES = np.zeros((60, 60), dtype=bool)
HOLES[3::7, 5::9] = HOLES[40:, 40:] = True
HOLES[:30, :30] &= np.arange(30)[:, None] < 8


@pytest.fixture(autouse=True)
def track(folder):
    folder.walk([(20, 20), (22, 25), (24, 21), (20, 22)])


def tagged(folder, stored, scale=1.0, nodata=None, **tags):
    with rasterio.open(folder.path / folder.raster("a.tif", stored, nodata=nodata), "r+") as file:
        file.scales = (scale,)
        file.update_tags(1, **tags)
    return {"file": "a.tif", "kind": "continuous"}


def assert_reads_as(folder, layer, values, cell, **profile):
    plain = {"file": folder.raster("b.tif", values, nodata=np.nan, **profile), "kind": "continuous"}
    found, clean = (
        folder.load(layers={"a": it}, grid={"cell": cell}, model=RAW) for it in (layer, plain)
    )
    assert found.blocks.keys() == clean.blocks.keys()
    for block, expected in clean.blocks.items():
        np.testing.assert_allclose(found.blocks[block], expected, rtol=1e-5)
    return found


@pytest.mark.parametrize("cell", [7, 10, 13, 25])
@pytest.mark.parametrize(
    ("dtype", "code", "keys"),
    [
        ("uint8", 101, {"valid_range": "0, 100", "nodata": 255}),
        ("int16", -1, {"valid_min": "0"}),
        ("int16", 95, {"_FillValue": "95"}),
        ("float32", -0.1, {"missing_value": "-0.1"}),
        ("float32", -9999, {}),
        ("float32", -999.9, {"nodata": -9999}),
        ("float32", -3.4e38, {}),
        ("float32", 9.96921e36, {}),
        ("uint16", 65535, {}),
        ("uint8", 254, {"nodata": 255}),
    ],
)
def test_codes_are_taken_out_before_resampling(folder, cell, dtype, code, keys):
    layer = tagged(folder, np.where(HOLES, code, VALUES).astype(dtype), **keys)
    assert_reads_as(folder, layer, np.where(HOLES, np.nan, VALUES), cell)


def test_values_that_look_like_codes_stay_among_their_like(folder):
    values = (VALUES + 166).astype("uint8")
    assert values.max() == 255
    assert_reads_as(folder, tagged(folder, values), values.astype(float), 10)


@pytest.mark.parametrize("cell", [10, 25])
def test_a_mask_and_a_no_data_value_both_count(folder, cell):
    stored = np.where(HOLES, 99, VALUES).astype("uint8")
    with rasterio.open(folder.path / folder.raster("a.tif", stored, nodata=99), "r+") as file:
        file.write_mask(~HOLES.T)
    layer = {"file": "a.tif", "kind": "continuous"}
    assert_reads_as(folder, layer, np.where(HOLES | HOLES.T, np.nan, VALUES), cell)


@pytest.mark.parametrize(
    ("dtype", "keys", "factor"),
    [
        ("int16", {"scale": 10_000, "valid_range": "-2000, 10000"}, 1e-4),
        ("int16", {"scale": 100, "calibrated_nt": "5"}, 0.01),
        ("int16", {"scale": 100}, 100),
        ("int16", {"scale_factor": "0.0001"}, 1e-4),
        ("int16", {"scale": 0.01, "valid_min": "-0.2", "valid_max": "1"}, 0.01),
        ("float32", {"scale_factor": "0.02", "valid_range": "7500, 65535"}, 1),
    ],
)
def test_scales(folder, dtype, keys, factor):
    assert_reads_as(
        folder, tagged(folder, VALUES.astype(dtype), **keys), VALUES * float(factor), 10
    )


def test_the_keys_of_a_layer_come_first(folder):
    layer = tagged(folder, VALUES.astype("int16"), 10_000, units="NDVI", valid_range="0, 5")
    keys = {"scale": 2, "offset": 1, "valid_range": [1, 88], "nodata": 3}
    expected = np.where(np.isin(VALUES, [3, 89]), np.nan, 2 * VALUES + 1)
    assert assert_reads_as(folder, layer | keys, expected, 25).bands[0].unit == "NDVI"
    study = assert_reads_as(folder, layer | {"infer": False, "unit": "t"}, VALUES * 1e4, 10)
    assert study.bands[0].unit == "t"


@pytest.mark.parametrize(("lon", "west"), [(-109, 0), (0, 0), (180, -180), (180, 0), (251, -180)])
def test_a_map_of_the_world_is_read_across_its_seam(folder, lon, west):
    def wave(degrees):
        return np.sin(np.radians(degrees) * 90 + 0.3)

    row = wave(west + (np.arange(7200) + 0.5) / 20)
    affine = Affine(0.05, 0, west, 0, -0.05, 46)
    file = folder.raster("w.tif", np.tile(row, (40, 1)), crs="EPSG:4326", transform=affine)
    lons = lon + np.array([-0.1, -0.01, 0.01, 0.1])
    folder.write("\n".join(["lon,lat", *(f"{each},45" for each in lons)]))
    study = folder.load({"crs": None}, layers={"a": file}, grid={"cell": 500}, model=RAW)
    cells = zip(study.tracks[0].rows, study.tracks[0].cols, strict=True)
    found = [study.blocks[r // 128, c // 128][0, r % 128, c % 128] for r, c in cells]
    assert found == pytest.approx(wave(lons), abs=0.01)


def test_hdf4_is_named(folder):
    (folder.path / "a.hdf").write_bytes(b"\x0e\x03\x13\x01" + bytes(200))
    message = folder.refusal(layers={"a": "a.hdf"})
    assert "HDF4" in message and "GeoTIFF" in message


def test_one_changed_cell_in_any_block_is_noticed(folder):
    values = np.random.default_rng(3).normal(size=(100, 2500)).astype("float32")
    values[50, 1000] = np.nan
    folder.walk([(20, col) for col in range(0, 2500, 100)])
    study = folder.load(layers={"a": folder.raster("a.tif", values)})
    check_unchanged(study, (), "fit again")
    for col in (*range(5, 2500, 384), 1000):
        changed = values.copy()
        changed[50, col] = 9
        folder.raster("a.tif", changed)
        with pytest.raises(InputError, match="has changed since the fit"):
            check_unchanged(study, (), "fit again")
        check_unchanged(study, ["a"], "fit again")


def test_too_many_terms_are_refused_before_the_layers_are_read(folder):
    assert "the limit is 100" in folder.refusal(layers={f"a{n}": "none.tif" for n in range(101)})
    land = {"file": folder.raster("c.tif", (VALUES % 30).astype("uint8")), "kind": "categorical"}
    assert "29 terms; the limit is 20 for 3 steps" in folder.refusal(layers={"land": land})


def test_too_much_land_is_refused_before_a_layer_is_read(folder, monkeypatch):
    folder.walk([(1000 * i, 0) for i in range(120)])
    layers = {"a": folder.raster("a.tif", VALUES.astype("float32"), cell=30_000)}
    monkeypatch.delattr("rovedist.study.layers.raster.Raster.read")
    assert "coarser cell" in folder.refusal(layers=layers, grid={"cell": 10})


@pytest.mark.parametrize(
    ("values", "code", "stray"),
    [
        (np.arange(-5, 2500), -999, True),
        (np.arange(-500, 8500, 7), -3000, True),
        ([0, 1], -999, True),
        (np.arange(0, 101, 20), 255, True),
        (np.arange(-4000, 500, 3), -999, False),
        (np.arange(0, 251, 50), 255, False),
        ([0], 255, False),
    ],
)
def test_a_usual_code_is_no_value_if_it_lies_far_from_the_rest(values, code, stray):
    assert judge([np.union1d(values, [code]).astype(float)]).codes == [code] * stray
