import json
from dataclasses import replace

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
from rasterio.transform import Affine

from rovedist.errors import InputError
from rovedist.study.layers.landscape import Landscape, with_layers

RAW = {"standardize": False}


@pytest.fixture(autouse=True)
def track(folder):
    folder.walk([(20, 20), (22, 25), (30, 31), (28, 33)])


def stripes(*codes):
    """Classes in columns 15 cells wide."""
    return np.tile(np.repeat(codes, 15), (60, 1)).astype("int16")


def test_layers_on_one_grid_are_copied_and_share_their_holes(folder, noise):
    holed = noise.T.copy()
    holed[5, 6], holed[7, 8] = -9999, np.finfo("float32").min
    layers = {"a": folder.raster("a.tif", noise), "b": folder.raster("b.tif", holed, nodata=-9999)}
    study = folder.load(layers=layers, model=RAW)
    assert folder.at(study, 12, 40).tolist() == [noise[12, 40], noise[40, 12]]
    for cell in [(5, 6), (7, 8), (60, 3), (3, 60)]:
        assert np.isnan(folder.at(study, *cell)).all()
    json.dumps([study.sources, study.data_summary], allow_nan=False)


def test_z_scores_are_over_the_cells_near_the_tracks_whatever_the_map(folder, noise):
    near = np.zeros(noise.shape, dtype=bool)
    for row, col in [(20, 20), (22, 25), (30, 31), (28, 33)]:
        near[row - 12 : row + 13, col - 12 : col + 13] = True
    wide = np.pad(noise, 120, constant_values=50)
    corner = Affine(10, 0, folder.left - 1200, 0, -10, folder.top + 1200)
    for file in (folder.raster("a.tif", noise), folder.raster("w.tif", wide, transform=corner)):
        study = folder.load(layers={"a": file}, model={"max_step": 120})
        [band], values = study.bands, noise[near].astype(float)
        assert (band.center, band.scale) == pytest.approx((values.mean(), values.std()))
        assert (band.high, band.spread) == pytest.approx(
            ((values.max() - band.center) / band.scale, 1)
        )
        assert folder.at(study, 25, 25) == pytest.approx((noise[25, 25] - band.center) / band.scale)


@pytest.mark.parametrize("piece", [2048, 100])
def test_a_finer_layer_is_averaged_and_its_classes_are_not(folder, noise, monkeypatch, piece):
    monkeypatch.setattr("rovedist.study.layers.raster.PIECE", piece)
    fine = np.kron(noise, [[1, 2], [3, 6]]).astype("float32")
    codes = np.kron(stripes(10, 30, 50, 70), np.ones((2, 2), "int16"))
    codes[::2, ::2] = 90
    layers = {
        "a": folder.raster("a.tif", fine, cell=5),
        "land": {"file": folder.raster("c.tif", codes, cell=5), "kind": "categorical"},
    }
    study = folder.load(layers=layers, grid={"cell": 10}, model=RAW)
    assert [term.name for term in study.terms] == ["a", "land_10", "land_50", "land_70"]
    assert study.data_summary["reference_classes"] == {"land": "30"}
    assert folder.at(study, 9, 31) == pytest.approx([3 * noise[9, 31], 0, 1, 0])
    assert folder.at(study, 44, 47) == pytest.approx([3 * noise[44, 47], 0, 0, 1])


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_a_layer_in_degrees_or_web_mercator_is_brought_to_true_metres(folder, crs):
    x, y = pyproj.Transformer.from_crs(32633, crs, always_xy=True).transform(499500, 5000500)
    size = 0.0004 if crs == "EPSG:4326" else 40
    east, north = np.meshgrid(x + size * (np.arange(80) + 0.5), y - size * (np.arange(80) + 0.5))
    metres, _ = pyproj.Transformer.from_crs(crs, 32633, always_xy=True).transform(east, north)
    affine = Affine(size, 0, x, 0, -size, y)
    file = folder.raster("e.tif", metres - folder.left, crs=crs, transform=affine)
    study = folder.load(layers={"east": file}, grid={"cell": 10}, model=RAW)
    assert study.data_summary["crs"] == "EPSG:32633"
    assert folder.at(study, 25, 27) == pytest.approx(275, abs=0.1)
    assert "grid.crs" in folder.refusal(layers={"east": file}, grid={"crs": crs})


def test_a_raster_of_the_whole_world_is_read_only_near_the_tracks(folder):
    size = 2e-5
    affine = Affine(size, 0, -179, 0, -size, 46)
    checks = np.indices((400, 400)).sum(axis=0) % 2 * 100
    checks[:, 200:] += 50
    folder.raster("part.tif", checks.astype("uint8"), crs=4326, transform=affine)
    row, col = round((46 - 45.155) / size), round((14.999 + 179) / size)
    folder.write(
        f'''<VRTDataset rasterXSize="9800000" rasterYSize="45000">
        <SRS>EPSG:4326</SRS><GeoTransform>-179, {size}, 0, 46, 0, -{size}</GeoTransform>
        <VRTRasterBand dataType="Byte" band="1"><SimpleSource>
        <SourceFilename relativeToVRT="1">part.tif</SourceFilename>
        <SrcRect xOff="0" yOff="0" xSize="400" ySize="400"/>
        <DstRect xOff="{col}" yOff="{row}" xSize="400" ySize="400"/>
        </SimpleSource></VRTRasterBand></VRTDataset>''',
        "world.vrt",
    )
    layers = {"a": {"file": "world.vrt", "kind": "continuous"}}
    study = folder.load(layers=layers, grid={"cell": 10}, model=RAW)
    assert "from 1.87 m (average)" in study.data_summary["layers"]["a"]
    assert folder.at(study, 20, 10) == pytest.approx(50, abs=3)


def test_slope_of_a_bowl_also_at_the_edge(folder):
    rows, cols = np.mgrid[:60, :60] * 10.0
    file = folder.raster("dem.tif", 0.3 * rows + 0.001 * cols**2)
    study = folder.load(layers={"s": {"file": file, "kind": "slope"}}, model=RAW)
    for row in (0, 30):
        assert folder.at(study, row, 20) == pytest.approx(np.degrees(np.arctan(0.5)))


def test_a_set_of_classes_and_its_mean_over_a_window(folder):
    file = folder.raster("c.tif", stripes(1, 2, 3, 2))
    layers = {
        "wood": {"file": file, "classes": [1, 3]},
        "odd": {"file": file, "classes": 3, "window": 50},
        "even": {"file": file, "classes": 1, "window": 40},
    }
    study = folder.load(layers=layers, model=RAW)
    assert [band.kind for band in study.bands] == ["indicator", "continuous", "continuous"]
    assert folder.at(study, 0, 30) == pytest.approx([1, 3 / 5, 0])
    assert folder.at(study, 9, 15) == pytest.approx([0, 0, 1.5 / 4])


def test_groups_and_a_chosen_reference(folder):
    file = folder.raster("c.tif", stripes(1, 2, 3, 4))
    groups = {"wood": [1, 3], "open": [2], "absent": [9]}
    layer = {"file": file, "kind": "categorical", "groups": groups, "reference": "other"}
    study = folder.load(layers={"land": layer})
    assert [(band.name, band.layer) for band in study.bands] == [
        ("land_wood", "land"),
        ("land_open", "land"),
    ]
    assert [folder.at(study, 9, col).tolist() for col in (0, 15, 30, 45)] == [
        [1, 0],
        [0, 1],
        [1, 0],
        [0, 0],
    ]


def test_codes_of_unknown_kind_are_not_taken_for_a_quantity(folder):
    file = folder.raster("c.tif", stripes(1, 2, 3, 4))
    assert 'kind = "categorical"' in folder.refusal(layers={"land": file})
    flat_land = folder.raster("h.tif", np.tile(np.arange(60, dtype="int16") // 3, (60, 1)))
    assert folder.load(layers={"height": flat_land}).bands[0].kind == "continuous"


@pytest.mark.parametrize("cell", [10, 20])
def test_band_scale_and_mask_of_the_file_are_applied(folder, cell):
    stack = np.stack([np.zeros((60, 60)), stripes(100, 200, 300, 400)]).astype("int16")
    with rasterio.open(folder.path / folder.raster("n.tif", stack), "r+") as file:
        file.scales, file.offsets = (1, 0.01), (0, 0.5)
        file.write_mask(np.arange(3600).reshape(60, 60) >= 600)
    assert "2 bands" in folder.refusal(layers={"n": "n.tif"})
    study = folder.load(layers={"n": {"file": "n.tif", "band": 2}}, grid={"cell": cell}, model=RAW)
    assert folder.at(study, 20, 4) == pytest.approx(1.5)
    assert np.isnan(folder.at(study, 2, 4))


def test_a_variable_of_a_netcdf_file(folder, noise):
    stack = folder.path / folder.raster("s.tif", np.stack([noise, noise.T]))
    rasterio.shutil.copy(stack, folder.path / "s.nc", driver="netCDF")
    assert "Band2" in folder.refusal(layers={"n": "s.nc"})
    study = folder.load(layers={"n": {"file": "s.nc", "variable": "Band2"}}, model=RAW)
    assert folder.at(study, 12, 40) == noise[40, 12]


@pytest.mark.parametrize("crs", [None, "EPSG:32633"])
def test_ascii_grids_without_a_reference_system(folder, noise, crs):
    layers = {"a": folder.raster("a.asc", noise, driver="AAIGrid", crs=None)}
    study = folder.load({"crs": crs}, layers=layers, model=RAW)
    assert (study.grid.crs is None, folder.at(study, 12, 40)) == (crs is None, noise[12, 40])
    coarse = folder.load({"crs": crs}, layers=layers, grid={"cell": 20}, model=RAW)
    assert folder.at(coarse, 6, 20) == pytest.approx(noise[12:14, 40:42].mean())


def test_constant_and_collinear_terms_are_named(folder, noise):
    layers = {
        "a": folder.raster("a.tif", noise),
        "b": folder.raster("b.tif", noise.T),
        "twin": folder.raster("t.tif", 3 - 2 * noise),
        "flat": folder.raster("f.tif", 0 * noise + 0.1),
    }
    assert "flat is constant" in folder.refusal(layers=layers)
    model = {"habitat": ["a", "a^2", "b", "twin"]}
    assert ": a, twin are collinear" in folder.refusal(layers=layers, model=model)
    assert len(folder.load(layers=layers, model=model | {"fixed": {"habitat.twin": 1}}).terms) == 4


def test_blocks_are_the_same_alone_together_and_far_away(folder, noise):
    affine = Affine(23, 0, folder.left - 500, 0, -31, folder.top + 500)
    file = folder.raster("a.tif", noise, transform=affine)
    study = folder.load(layers={"a": {"file": file, "window": 70}}, grid={"cell": 10})
    landscape = Landscape(study.grid, study.bands, json.loads(json.dumps(study.sources)))
    assert len(study.blocks) > 1
    for block, values in study.blocks.items():
        np.testing.assert_array_equal(landscape.read([block])[block], values)
    assert np.isnan([*landscape.read([(-3, -900), (10**6, 5)]).values()]).all()
    (folder.path / file).unlink()
    with pytest.raises(InputError, match="a.tif does not exist"):
        landscape.read([(0, 0)])


def test_other_files_keep_the_scaling_and_classes_of_the_fit(folder, noise):
    land = {"file": folder.raster("c.tif", stripes(1, 2, 2, 3)), "kind": "categorical"}
    study = folder.load(layers={"a": folder.raster("a.tif", noise), "land": land})
    other = {
        "a": folder.path / folder.raster("a2.tif", noise + 5, crs="EPSG:32618"),
        "land": folder.path / folder.raster("c2.tif", stripes(3, 8, 2, 2), crs="EPSG:32618"),
    }
    grid = replace(study.grid, crs="EPSG:32618")
    landscape = Landscape(grid, study.bands, with_layers(study.sources, other))
    blocks, band = landscape.read(list(study.blocks)), study.bands[0]
    expected = [(noise[9, 3] + 5 - band.center) / band.scale, 0, 1]
    assert folder.at(study, 9, 3, blocks) == pytest.approx(expected)
    assert np.isnan(folder.at(study, 9, 20, blocks)).all()
    assert landscape.unseen == {"land": {8}}
    with pytest.raises(InputError, match="b is not a layer"):
        with_layers(study.sources, {"b": other["a"]})


def test_files_that_are_no_layers_are_named(folder):
    assert "layers.a: " in folder.refusal(layers={"a": "absent.tif"})
    assert "cannot be read as a raster" in folder.refusal(layers={"a": "study.toml"})


@pytest.mark.parametrize("cell", [10, 25])
def test_an_undeclared_no_data_value_is_not_taken_for_a_measurement(folder, noise, cell):
    folder.walk([(10, col) for col in range(10, 22)])
    noise[:, 30:] = -9999
    tables = {"layers": {"a": folder.raster("a.tif", noise)}, "grid": {"cell": cell}}
    found = folder.load(**tables)
    tables["layers"] = {"a": {"file": "a.tif", "infer": False}}
    assert "holds -9999, which usually means no data" in folder.refusal(**tables)
    folder.raster("a.tif", noise, nodata=-9999)
    assert folder.load(**tables).bands[0].center == pytest.approx(found.bands[0].center)
