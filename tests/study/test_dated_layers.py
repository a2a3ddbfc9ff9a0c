from datetime import date, datetime

import numpy as np
import pytest
import rasterio
import xarray

from rovedist.errors import InputError
from rovedist.model.grid import BLOCK, DAY
from rovedist.study.layers import gaps
from rovedist.study.layers.map_dates import nearest_in_season
from rovedist.study.layers.name_dates import dates_in
from rovedist.study.layers.unchanged import check_unchanged

DAYS = ["2020-01-13", "2020-01-15", "2020-01-17"]
SERIES = {"food": {"files": "food_*.tif"}}
RAW = {"standardize": False}


@pytest.fixture
def maps(folder):
    """Three maps two days apart, under a track of four days from the first."""
    values = np.random.default_rng(2).normal(size=(3, 60, 60)).astype("float32")
    for day, layer in zip(DAYS, values, strict=True):
        folder.raster(f"food_{day}.tif", layer)
    folder.walk([(20 + i, 20 + i % 3) for i in range(17)])
    return values


def date_in(name):
    return dates_in([name], None, "")[0]


def write_netcdf(folder, name, maps, time):
    centres, metres = 5 + 10.0 * np.arange(60), {"units": "m"}
    x = "x", folder.left + centres, metres | {"standard_name": "projection_x_coordinate"}
    y = "y", folder.top - centres, metres | {"standard_name": "projection_y_coordinate"}
    data = xarray.Dataset({"food": (("time", "y", "x"), maps)}, {"time": time, "y": y, "x": x})
    data.to_netcdf(folder.path / name, engine="scipy")


def dated_at(folder, study, row, col):
    """A cell in each map that the study holds."""
    (series,) = study.series
    return [
        float(folder.at(study, row, col, {b: it[b][None] for b in it})[0]) for it in series.maps
    ]


@pytest.mark.parametrize(
    "name",
    [
        *(
            "ndvi_2021-11-08.tif",
            "20211108.asc",
            "X2021.11.08",
            "2021_11_08_NDVI",
            "v6_20211108T1030",
            "NDVI_2021_250m_2021-11-08",
            "c_gls_202111080000",
            "a_doy2021312000000_1",
        ),
        *("MOD13Q1.A2021312.h18v04.061.2021330123456.tif", "MOD13Q1.061__250m_doy2021312_aid0001"),
    ],
)
def test_dates_in_names(name):
    assert date_in(name) == datetime(2021, 11, 8)


@pytest.mark.parametrize(
    "name", ["ndvi_2021.tif", "2021-2022", "v3_061", "2021-13-08", "A2021366", "Band 1"]
)
def test_what_is_no_date(name):
    assert date_in(name) is None


def test_a_step_takes_the_map_nearest_its_end_and_the_earlier_of_two(folder, maps):
    study = folder.load(layers=SERIES, model=RAW)
    assert list(study.tracks[0].conditions.maps[0][:16]) == [0] * 4 + [1] * 8 + [2] * 4
    assert dated_at(folder, study, 7, 9) == pytest.approx(maps[:, 7, 9])
    assert folder.at(study, 7, 9)[0] == pytest.approx(maps[:, 7, 9].mean())


@pytest.mark.parametrize(
    "kind", ["folder", "list", "band names", "given dates", "netcdf", "on disk"]
)
def test_each_kind_of_series_gives_the_same_maps(folder, maps, kind, monkeypatch):
    layer = {"file": folder.raster("stack.tif", maps[::-1])}
    if kind == "folder":
        (folder.path / "food").mkdir()
        folder.write("", "food/notes.txt")
        layer = {"files": "food"}
        for day, values in zip((13, 15, 17), maps, strict=True):
            folder.raster(f"food/MOD.A20200{day}.tif", values)
    elif kind == "list":
        layer = {"files": [f"food_{day}.tif" for day in DAYS[::-1]]}
    elif kind == "band names":
        with rasterio.open(folder.path / "stack.tif", "r+") as file:
            file.descriptions = [f"NDVI_{day}" for day in DAYS[::-1]]
    elif kind == "given dates":
        layer["dates"] = [date.fromisoformat(day) for day in DAYS[::-1]]
    elif kind == "netcdf":
        write_netcdf(folder, "food.nc", maps, np.array(DAYS, "datetime64[ns]"))
        layer = {"file": "food.nc"}
    else:
        monkeypatch.setattr(gaps, "IN_RAM", 0)
        layer = SERIES["food"]
    study = folder.load(layers={"food": layer}, model=RAW)
    assert dated_at(folder, study, 7, 9) == pytest.approx(maps[:, 7, 9])
    assert list(study.tracks[0].conditions.maps[0][:16]) == [0] * 4 + [1] * 8 + [2] * 4


def test_all_dates_share_one_mean_and_spread(folder, maps):
    folder.raster(f"food_{DAYS[2]}.tif", maps[2] + 10)
    maps[2] += 10
    study = folder.load(layers=SERIES, model={"max_step": 600})
    assert dated_at(folder, study, 7, 9) == pytest.approx(
        (maps[:, 7, 9] - maps.mean()) / maps.std(), abs=1e-5
    )
    assert study.series[0].means == pytest.approx(
        (maps.mean(axis=(1, 2)) - maps.mean()) / maps.std(), abs=1e-5
    )


def test_gaps_are_filled_from_the_nearest_date_even_beyond_the_tracks(folder, maps):
    cloudy = maps.copy()
    cloudy[0, 21, 21] = cloudy[1, 22, 22] = cloudy[:, 23, 20] = cloudy[:, 5, 5] = np.nan
    cloudy[2, 24, 21] = -3000  # a code that the file does not declare
    for day, layer in zip(DAYS, cloudy, strict=True):
        folder.raster(f"food_{day}.tif", layer)
    later = np.full((60, 60), np.nan, "float32")
    later[23, 20] = 0.25
    folder.raster("food_2020-01-25.tif", later)
    study = folder.load(layers=SERIES, model=RAW)
    assert dated_at(folder, study, 21, 21) == pytest.approx(maps[[1, 1, 2], 21, 21])
    assert dated_at(folder, study, 22, 22) == pytest.approx(maps[[0, 0, 2], 22, 22])
    assert dated_at(folder, study, 24, 21) == pytest.approx(maps[[0, 1, 1], 24, 21])
    assert dated_at(folder, study, 23, 20) == [0.25] * 3 and np.isnan(folder.at(study, 5, 5)[0])
    assert any("Those 6 cells are filled" in note for note in study.data_summary["notes"])
    assert study.data_summary["fixes"] == 17


def test_a_date_that_no_map_is_near_is_refused_until_it_is_allowed(folder, maps):
    folder.walk([(20 + i, 20 + i % 3) for i in range(34)])
    message = folder.refusal(layers=SERIES)
    assert "no map near 2020-01-20" in message and "row 31" in message and '"5d"' in message
    assert folder.load(layers={"food": SERIES["food"] | {"tolerance": "5d"}}).n_steps == 33


@pytest.mark.parametrize(
    ("extra", "layer", "said"),
    [
        ("food_mean.tif", {}, "food_mean.tif has no date"),
        ("food_20200115.tif", {}, "are both of 2020-01-15"),
        (None, {"files": "none*.tif"}, "no file matches"),
        (None, {"files": f"food_{DAYS[0]}.tif"}, "takes file, not files"),
        (None, {"dates": [date(2020, 1, 1)]}, "3 maps, but dates has 1"),
        (None, {"kind": "categorical"}, "cannot be categorical"),
        (None, {"dates": ["soon"]}, "must be a list of dates"),
        (None, {"file": "a.tif"}, "either file, or files"),
    ],
)
def test_a_wrong_series_is_refused(folder, maps, extra, layer, said):
    if extra:
        folder.raster(extra, maps[0])
    assert said in folder.refusal(layers={"food": SERIES["food"] | layer})


def test_tracks_without_times_cannot_have_dated_layers(folder, maps):
    folder.write(
        "x,y\n" + "".join(f"{folder.left + 205 + 10 * i},{folder.top - 205}\n" for i in range(5))
    )
    assert "has no times" in folder.refusal(layers=SERIES)


def test_a_series_that_changes_only_with_the_date_says_nothing_of_places(folder, maps):
    for level, day in enumerate(DAYS):
        folder.raster(f"food_{day}.tif", np.full((BLOCK, BLOCK), level + 0.5, "float32"))
    assert "food is constant" in folder.refusal(layers=SERIES)


def test_beyond_the_maps_the_same_season_of_the_nearest_year_holds():
    dates = np.arange(0, 730, 7.0) * DAY
    found, off = nearest_in_season(dates, np.array([100.0, 1200, -300]) * DAY, 10 * DAY)
    assert list(dates[found] / DAY) == [98, 469, 63] and off.max() < 4 * DAY


def test_given_dates_follow_the_numbers_in_the_names(folder, maps):
    for number, values in zip((9, 10, 11), maps, strict=True):
        folder.raster(f"week_{number}.tif", values)
    study = folder.load(layers={"food": {"files": "week_*.tif", "dates": DAYS}}, model=RAW)
    assert dated_at(folder, study, 7, 9) == pytest.approx(maps[:, 7, 9])
    assert "2020-01-13 (week_9.tif) to 2020-01-17" in study.data_summary["layers"]["food"]


def test_maps_that_no_step_uses_have_no_say(folder, maps):
    for year in range(2000, 2020):
        folder.raster(
            f"food_{year}-01-01.tif", np.zeros((60, 60) if year > 2000 else (5, 5), "float32")
        )
    maps[1, 24, 21] = -3000
    folder.raster(f"food_{DAYS[1]}.tif", maps[1])
    study = folder.load(layers=SERIES, model=RAW)
    assert dated_at(folder, study, 24, 21) == pytest.approx(maps[[0, 0, 2], 24, 21])


def test_a_cloud_in_a_series_of_0_and_1_is_a_gap(folder, maps):
    snow = (maps > 0).astype("uint8")
    snow[1, 24, 21] = 250
    for day, layer in zip(DAYS, snow, strict=True):
        folder.raster(f"food_{day}.tif", layer)
    study = folder.load(layers=SERIES)
    assert study.bands[0].kind == "indicator" and dated_at(folder, study, 24, 21) == list(
        snow[[0, 0, 2], 24, 21]
    )


def test_a_time_axis_that_cannot_be_read_matters_only_if_it_is_needed(folder, maps):
    months = {"units": "months since 2020-01-01"}
    write_netcdf(folder, "one.nc", maps[:1], ("time", [0.0], months))
    assert not folder.load(layers={"food": "one.nc"}).series
    write_netcdf(folder, "all.nc", maps, ("time", [0.0, 1, 2], months))
    assert "Give the layer dates" in folder.refusal(layers={"food": "all.nc"})
    study = folder.load(layers={"food": {"file": "all.nc", "dates": DAYS}}, model=RAW)
    assert dated_at(folder, study, 7, 9) == pytest.approx(maps[:, 7, 9])


def test_swapped_maps_are_noticed(folder, maps):
    study = folder.load(layers=SERIES)
    check_unchanged(study, (), "")
    for day, layer in zip(DAYS, maps[[0, 2, 1]], strict=True):
        folder.raster(f"food_{day}.tif", layer)
    with pytest.raises(InputError, match=f"food_{DAYS[1]}.tif has changed"):
        check_unchanged(study, (), "")
