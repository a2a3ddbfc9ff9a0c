"""One layer gives the same cells however it is stored."""

import json
import tempfile
import zipfile
from datetime import date, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rasterio.transform import Affine

from rovedist.errors import InputError
from rovedist.forecast.outlook import outlook_of
from rovedist.study.layers.landscape import Landscape, layer_transforms, with_layers
from rovedist.study.layers.name_dates import dates_in
from rovedist.study.layers.sources import files_of

pytestmark = pytest.mark.slow

RAW = {"standardize": False, "max_step": 150, "max_learning_distance": 50}
DAYS = [date(2020, 1, day) for day in (13, 15, 17, 19)]
PLACES = {
    "on the grid": ("EPSG:32633", Affine(10, 0, 500_000, 0, -10, 5_000_000)),
    "coarser": ("EPSG:32633", Affine(33, 0, 499_900, 0, -33, 5_000_100)),
    "finer": ("EPSG:32633", Affine(6, 0, 500_100, 0, -6, 4_999_900)),
    "a little finer": ("EPSG:32633", Affine(8, 0, 500_050, 0, -8, 4_999_950)),
    "in degrees": ("EPSG:4326", Affine(2**-11, 0, 14.998046875, 0, -(2**-12), 45.154296875)),
}


def walk(folder, fixes=25):
    folder.walk([(20 + i % 9, 20 + i % 3) for i in range(fixes)])


def cells(folder, layer, **tracks):
    """(map, block, row, column) values, and each step's map."""
    tracks = {"drop": "no_data"} | tracks
    study = folder.load(tracks, layers={"a": layer}, grid={"cell": 10}, model=RAW)
    maps = [[it[block] for block in sorted(study.blocks)] for it in study.series[0].maps]
    return np.array(maps), study.tracks[0].conditions.maps[0].tolist()


def netcdf(path, maps, place, time=None, attrs=None, names="xy", **layout):
    """`layout` may have an `order` of the axes, those to `flip`, and a `format`."""
    crs, a = PLACES[place]
    units = ("degrees_east", "degrees_north") if crs == "EPSG:4326" else ("m", "m")
    x = a.c + a.a * (np.arange(maps.shape[2]) + 0.5), {"units": units[0], "axis": "X"}
    y = a.f + a.e * (np.arange(maps.shape[1]) + 0.5), {"units": units[1], "axis": "Y"}
    time = time or ([0, 2, 4, 6], {"units": "days since 2020-01-13"})
    data = xarray.Dataset(
        {"a": (("t", "y", "x"), maps, attrs)}, {"t": ("t", *time), "y": ("y", *y), "x": ("x", *x)}
    )
    if crs != "EPSG:4326":
        data["crs"] = (), 0, {"spatial_ref": rasterio.CRS.from_string(crs).to_wkt()}
        data.a.attrs["grid_mapping"] = "crs"
    data = data.isel({axis: slice(None, None, -1) for axis in layout.get("flip", "")})
    data = data.transpose(*layout.get("order", "tyx")).rename(x=names[0], y=names[1])
    data.to_netcdf(path, format=layout.get("format", "NETCDF3_64BIT"))
    return data


@settings(max_examples=20, suppress_health_check=list(HealthCheck), deadline=None)
@given(
    seed=st.integers(0, 999),
    place=st.sampled_from([*PLACES]),
    packed=st.booleans(),
    container=st.sampled_from(["bands", "files", "zips", "NETCDF3_64BIT", "NETCDF4"]),
    order=st.permutations("tyx"),
    flip=st.sets(st.sampled_from("txy")),
    names=st.sampled_from(["xy", ("across", "down")]),
)
def test_a_random_layer_gives_the_same_cells_however_it_is_written(
    folder, seed, place, packed, container, order, flip, names
):
    folder.path, rng = Path(tempfile.mkdtemp(dir=folder.path)), np.random.default_rng(seed)
    walk(folder)
    stored = rng.integers(-2000, 9000, (4, 60, 50)).astype("int16")
    stored[np.kron(rng.random((4, 12, 10)) < 0.2, np.ones((5, 5), bool))] = -3000
    values = np.where(stored == -3000, np.nan, stored * 0.25 + 3).astype("float32")
    where = dict(zip(("crs", "transform"), PLACES[place], strict=True))
    for day, one in zip(DAYS, values, strict=True):
        folder.raster(f"plain_{day}.tif", one, nodata=np.nan, **where)
    with patch("rovedist.study.layers.raster.STACK_MAPS", 1):  # each map is resampled alone
        expected = cells(folder, {"files": "plain_*.tif"})

    def geotiff(name, bands):
        numbers, nodata = (stored, -3000) if packed else (values, np.nan)
        path = folder.path / folder.raster(name, numbers[bands], nodata=nodata, **where)
        with rasterio.open(path, "r+") as file:
            file.descriptions = [str(day) for day in DAYS[bands]]
            if packed:
                file.scales, file.offsets = [0.25] * file.count, [3] * file.count
        return path

    if container == "bands":
        layer = {"file": geotiff("a.tif", slice(None, None, -1)).name}
    elif container in ("files", "zips"):
        for number, day in enumerate(DAYS):
            path = geotiff(f"a_{day:%d%b%Y}.tif", slice(number, number + 1))
            with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
                archive.write(path, "maps/a.tif")
        layer = {"files": "a_*.tif" if container == "files" else "a_*.zip"}
    else:
        packing = {"scale_factor": 0.25, "add_offset": 3.0, "_FillValue": np.int16(-3000)}
        numbers, attrs = (stored, packing) if packed else (values, {})
        layout = {"order": order, "flip": flip, "format": container}
        netcdf(folder.path / "a.nc", numbers, place, None, attrs, names, **layout)
        layer = {"file": "a.nc"}
    found = cells(folder, layer)
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-5, atol=1e-2)
    assert found[1] == expected[1] and np.isfinite(found[0]).any()


@pytest.fixture
def maps(folder):
    walk(folder)
    return np.random.default_rng(4).normal(size=(4, 60, 50)).astype("float32")


def map_dates(folder, layer, **tracks):
    study = folder.load(tracks, layers={"a": layer}, grid={"cell": 10}, model=RAW)
    return [it["date"][5:16] for it in study.sources["layers"][0]["source"]["maps"]]


@pytest.mark.parametrize(
    ("calendar", "days", "expected"),
    [
        ("noleap", [377, 379, 423, 424], ["01-13", "01-15", "02-28", "03-01"]),
        ("360_day", [372, 374, 419, 420], ["01-13", "01-15", "02-29", "03-01"]),
        ("standard", [377, 379, 423, 424], ["01-13", "01-15", "02-28", "02-29"]),
    ],
)
def test_calendars(folder, maps, calendar, days, expected):
    time = days, {"units": "days since 2019-01-01", "calendar": calendar}
    netcdf(folder.path / "a.nc", maps, "on the grid", time)
    found = map_dates(folder, {"file": "a.nc", "tolerance": "30d"})
    assert [it[:5] for it in found] == expected


def test_a_map_holds_within_its_bounds_however_long_they_are(folder, maps):
    time = [1, 5, 5.5, 30], {"units": "days since 2020-01-13", "bounds": "ends"}
    data = netcdf(folder.path / "a.nc", maps, "on the grid", time)
    data["ends"] = ("t", "two"), [[0, 1], [1, 5], [5, 5.5], [5.5, 30]]
    data.to_netcdf(folder.path / "a.nc")
    expected = [0] * 4 + [1] * 16 + [2] * 2 + [3] * 2
    assert cells(folder, "a.nc")[1][:24] == expected
    study = folder.load(layers={"a": "a.nc"}, model=RAW)
    track = study.tracks[0]
    cell, first = (track.rows[0], track.cols[0]), track.times[0].astype(float)
    starts = SimpleNamespace(grid=study.grid, names=["A"], cells=[cell], times=[first], tracked=[])
    outlook = outlook_of(study, starts, study.sources, 24, {}, {})
    assert outlook.conditions[0].maps[0][1:25].tolist() == expected and not outlook.notes


def test_era5_as_it_is_downloaded(folder, maps):
    data = netcdf(folder.path / "plain.nc", maps, "in degrees", names=("longitude", "latitude"))
    versions = xarray.concat([data.where(data.t < 3), data.where(data.t >= 3)], "expver")
    versions.transpose("t", ...).to_netcdf(folder.path / "data.nc")
    with zipfile.ZipFile(folder.path / "download.nc", "w") as archive:
        archive.write(folder.path / "data.nc", "data_stream-oper.nc")
    np.testing.assert_equal(cells(folder, "download.nc"), cells(folder, "plain.nc"))
    versions.rename(expver="level").to_netcdf(folder.path / "levels.nc")
    assert "along its axis level" in folder.refusal(layers={"a": "levels.nc"})


def test_a_variable_is_found_in_any_file_of_a_download_and_nowhere_else(folder, maps):
    data = netcdf(folder.path / "plain.nc", maps, "in degrees")
    with zipfile.ZipFile(folder.path / "download.zip", "w") as archive:
        for name, part in (("instant", data.assign(b=-data.a)), ("accum", (-data).rename(a="tp"))):
            part.to_netcdf(folder.path / "part.nc")
            archive.write(folder.path / "part.nc", f"{name}.nc")
    found, plain = (
        cells(folder, {"file": "download.zip", "variable": "a"}),
        cells(folder, "plain.nc"),
    )
    np.testing.assert_equal(found, plain)
    np.testing.assert_equal(cells(folder, {"file": "download.zip", "variable": "tp"})[0], -plain[0])
    assert "set variable" in folder.refusal(layers={"a": "download.zip"})
    assert "holds ['a']" in folder.refusal(layers={"a": {"file": "plain.nc", "variable": "tp"}})


def test_a_file_that_replaces_another_may_name_its_variable_otherwise(folder, maps):
    data = netcdf(folder.path / "a.nc", maps, "on the grid")
    data.rename(a="b").to_netcdf(folder.path / "b.nc")
    study = folder.load(layers={"a": {"file": "a.nc", "variable": "a"}}, model=RAW)
    other = with_layers(study.sources, {"a": folder.path / "b.nc"})
    blocks = Landscape(study.grid, study.bands, other).read(study.blocks)
    assert folder.at(study, 20, 20, blocks)[0] == pytest.approx(maps[:, 20, 20].mean())


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it.assign_coords(t=[int(f"{day:%Y%m%d}") for day in DAYS]),
        lambda it: it.assign_coords(t=list(map(str, DAYS))),
        lambda it: it.rename_dims(x="column", y="row").transpose("t", "column", "row"),
    ],
    ids=["dates as numbers", "dates as text", "axes named apart from their dimensions"],
)
def test_other_layouts_of_axes(folder, maps, change):
    change(netcdf(folder.path / "a.nc", maps, "in degrees")).to_netcdf(folder.path / "b.nc")
    np.testing.assert_equal(cells(folder, "b.nc"), cells(folder, "a.nc"))


@pytest.mark.parametrize(("origin", "first"), [("1970", 599), ("1960-1-1 00:00", 719.5)])
def test_an_axis_that_counts_months(folder, maps, origin, first):
    time = first + np.arange(4), {"units": f"months since {origin}"}
    netcdf(folder.path / "a.nc", maps, "on the grid", time)
    assert map_dates(folder, "a.nc") == [f"{it:02}-15T00:00" for it in (12, 1, 2, 3)]


@pytest.mark.parametrize("kind", ["in other units", "not named", "a file each"])
def test_bounds_as_xarray_leaves_them(folder, maps, kind):
    named = {} if kind == "not named" else {"bounds": "time_bnds"}
    time = [2, 4, 6, 8], {"units": "days since 2020-01-13"} | named
    data = netcdf(folder.path / "a.nc", maps, "on the grid", time).rename(t="time")
    data["time_bnds"] = ("time", "two"), [[0, 2], [2, 4], [4, 6], [6, 8]]
    if kind == "in other units":
        data["time_bnds"] = (24 * data.time_bnds).assign_attrs(units="hours since 2020-01-13")
    parts = [data.isel(time=i) for i in range(4)] if kind == "a file each" else [data]
    for number, part in enumerate(parts):
        part.to_netcdf(folder.path / f"b{number}.nc")
    assert map_dates(folder, {"files": "b*"}) == [f"01-{it}T00:00" for it in (14, 16, 18, 20)]


def test_a_grid_mapping_counts_though_the_map_does_not_name_it(folder, maps):
    data = netcdf(folder.path / "a.nc", maps, "coarser")
    shifted = "+proj=tmerc +lon_0=15 +k=0.9996 +x_0=500100 +datum=WGS84"
    data.a.attrs, data.crs.attrs = {}, {"crs_wkt": rasterio.CRS.from_string(shifted).to_wkt()}
    data.assign_coords(x=data.x.copy(data=data.x.values + 100)).to_netcdf(folder.path / "b.nc")
    grid = {"cell": 10, "crs": folder.crs}
    found, plain = (folder.load(layers={"a": it}, grid=grid, model=RAW) for it in ("b.nc", "a.nc"))
    assert folder.at(found, 20, 20) == pytest.approx(folder.at(plain, 20, 20), abs=1e-3)


@pytest.mark.parametrize(
    ("packing", "attrs"),
    [
        ({"scale_factor": 1.5 / 32767, "_FillValue": -32768}, {}),
        (
            {"scale_factor": 1e-4, "add_offset": 1.0, "_FillValue": 32766},
            {"valid_range": np.float32([-50, 50])},
        ),
    ],
    ids=["extremes without an offset", "a range in the values' own units"],
)
def test_packed_values_are_all_read(folder, maps, packing, attrs):
    data = netcdf(folder.path / "a.nc", maps.clip(-1.5, 1.5), "on the grid", attrs=attrs)
    data.to_netcdf(folder.path / "b.nc", encoding={"a": {"dtype": "int16"} | packing})
    np.testing.assert_allclose(cells(folder, "b.nc")[0], cells(folder, "a.nc")[0], atol=1e-4)


def test_axes_in_kilometres(folder, maps):
    data = netcdf(folder.path / "m.nc", maps, "coarser")
    data = data.assign_coords({it: (it, data[it].values / 1000, {"units": "km"}) for it in "xy"})
    data.to_netcdf(folder.path / "km.nc")
    np.testing.assert_allclose(cells(folder, "km.nc")[0], cells(folder, "m.nc")[0], atol=1e-5)


def test_a_grid_of_latitudes_beside_the_map_is_no_second_map(folder, maps):
    data = netcdf(folder.path / "a.nc", maps, "on the grid")
    data.assign_coords(lat=(("y", "x"), maps[0])).to_netcdf(folder.path / "b.nc")
    np.testing.assert_equal(cells(folder, "b.nc"), cells(folder, "a.nc"))


def test_uneven_axes_are_refused(folder, maps):
    data = netcdf(folder.path / "a.nc", maps, "on the grid")
    data.isel(x=[*range(10), *range(20, 50)]).to_netcdf(folder.path / "a.nc")
    assert "evenly spaced" in folder.refusal(layers={"a": "a.nc"})


@pytest.mark.parametrize("kind", ["DATE_TIME", "GRIB_VALID_TIME", "aux.json"])
def test_bands_are_dated_by_their_tags(folder, maps, kind):
    with rasterio.open(folder.path / folder.raster("a.tif", maps), "r+") as file:
        for band, day in enumerate(DAYS, 1):
            seconds = (day - date(1970, 1, 1)).days * 86400
            file.update_tags(band, **{kind: day if kind == "DATE_TIME" else seconds})
    if kind == "aux.json":
        folder.write(json.dumps({"time": list(map(str, DAYS))}), "a.tif.aux.json")
    assert map_dates(folder, "a.tif") == [f"{day:%m-%d}T00:00" for day in DAYS]


def test_a_fourth_band_of_bytes_is_a_map_and_no_mask(folder, maps):
    snow = (maps > 0).astype("uint8")
    found, _ = cells(folder, {"file": folder.raster("a.tif", snow), "dates": DAYS})
    assert np.nansum(found, axis=(1, 2, 3)).tolist() == snow.sum(axis=(1, 2)).tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        *("ndvi_%d-%m-%Y_250.tif", "%m.%d.%Y", "a%d%m%Y", "%d%b%Y", "%Y-%B-%d", "%b_%d_%Y"),
        *("TTNATS%Y%m%d05HP001", "v20190101_%Y-%m-%d", "%Y_%m_%d_10m", "%Y-%m-%dT10:30:00"),
    ],
)
def test_days_in_the_names_of_a_series(spelling):
    days = [datetime(2021, 11, 1) + timedelta(days=8 * n) for n in range(4)]
    assert dates_in([f"{day:{spelling}}" for day in days], None, "") == days


@pytest.mark.parametrize(
    "spelling", ["4kmM3_%Y%m_bil", "%Y_%m_250m", "%b%Y", "%Y-%B", "lai_%m_%Y", "%Y-%m-00", "%Ym%m"]
)
def test_months_in_the_names_of_a_series(spelling):
    months = [datetime(2021, month, 15) for month in (1, 5, 12)]
    assert dates_in([f"{it:{spelling}}" for it in months], None, "") == months


@pytest.mark.parametrize(
    "spelling", ["%Y%m%d%H", "%Y-%m-%d_%H", "%Y%m%dT%H%M", "X%Y.%m.%d.%H.%M.00"]
)
def test_hours_tell_apart_the_maps_of_one_day(spelling):
    times = [datetime(2021, 11, 1) + timedelta(hours=6 * n) for n in range(6)]
    assert dates_in([f"{it:{spelling}}" for it in times], None, "") == times


def test_a_cell_size_after_the_year_is_no_day_of_the_year():
    months = [datetime(2021, 11, 15), datetime(2021, 12, 15), datetime(2022, 1, 15)]
    assert dates_in([f"ndvi_{it:%m-%Y}_250.tif" for it in months], None, "") == months


def test_numbers_of_tiles_are_no_hours():
    assert len(set(dates_in(["2021-11-08_01", "2021-11-08_02"], None, ""))) == 1


def test_an_order_that_the_names_do_not_show_is_asked_for():
    names = ["ndvi_01-11-2021_250.tif", "ndvi_01-12-2021_250.tif"]
    with pytest.raises(InputError, match='date_order = "dmy"'):
        dates_in(names, None, "")
    assert dates_in(names, "mdy", "") == [datetime(2021, 1, 11), datetime(2021, 1, 12)]
    with pytest.raises(InputError, match="some names have the day first"):
        dates_in(["13-01-2021", "01-14-2021"], "dmy", "")


def test_maps_that_no_step_uses_do_not_change_the_others(folder, maps):
    maps[[0, 3], 10:15] = np.nan
    for day, one in zip(DAYS, maps, strict=True):
        folder.raster(f"a_{day}.tif", one)
    before = cells(folder, {"files": "a_*"})[0]
    for day in (*range(4, 12), 20):
        folder.raster(f"a_2020-01-{day:02}.tif", np.full((30, 30), 7.5, "float32"), cell=15)
    np.testing.assert_array_equal(cells(folder, {"files": "a_*"})[0], before)


def test_side_files_are_no_maps_but_belong_to_the_layer(folder, maps):
    (folder.path / "a").mkdir()
    for day, one in zip(DAYS, maps, strict=True):
        folder.raster(f"a/{day}.bil", one, driver="EHdr")
        folder.write("x", f"a/{day}.info.txt")
    study = folder.load(layers={"a": {"files": "a"}})
    files = files_of(layer_transforms(study.sources)[0].source)
    assert {*files} == {it for it in (folder.path / "a").iterdir() if it.suffix != ".txt"}
    folder.write("damaged", "a/2020-01-21.bil")
    assert "2020-01-21.bil cannot be read" in folder.refusal(layers={"a": {"files": "a"}})


def test_a_virtual_raster_depends_on_its_sources(folder, maps):
    folder.raster("a.asc", maps[0], driver="AAIGrid")
    rasterio.shutil.copy(folder.path / "a.asc", folder.path / "a.vrt", driver="VRT")
    (layer,) = layer_transforms(folder.load(layers={"a": "a.vrt"}).sources)
    assert {it.name for it in files_of(layer.source)} >= {"a.vrt", "a.asc", "a.prj"}


def test_a_raster_in_degrees_that_does_not_say_so_is_refused(folder, maps):
    file = folder.raster("a.tif", maps[0], crs=None, transform=PLACES["in degrees"][1])
    assert "look like degrees" in folder.refusal(layers={"a": file})
    assert folder.load(layers={"a": {"file": file, "crs": 4326}}, grid={"cell": 10}).n_steps == 24
