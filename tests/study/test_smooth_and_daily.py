"""Smooth terms, twilight and the time of day, from the study file."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from rovedist.study.calendar import sun_elevation, time_covariates
from rovedist.study.layers.landscape import Landscape
from rovedist.study.layers.splines import spline_bands
from rovedist.study.models import spaces_of
from rovedist.study.study import Band

CELLS = [(20 + i % 17, 20 + i % 3) for i in range(60)]
LAYERS = {"cover": "cover.tif", "food": "food.tif"}


@pytest.fixture
def herd(folder, noise):
    """One animal, every 2 hours for five January days near 45 N, 15 E."""
    folder.raster("cover.tif", noise)
    folder.raster("food.tif", noise.T.copy())
    folder.walk(CELLS, hours=2 * np.arange(60))
    return folder


def load(herd, *habitat, interval="2h", layers=LAYERS, **model):
    return herd.load({"interval": interval}, layers=layers, model={"habitat": habitat, **model})


@given(st.integers(2, 12), st.integers(0, 1000), st.sampled_from([1, 3]), st.booleans())
def test_the_bands_are_an_orthonormal_basis_of_the_natural_splines(df, seed, power, zeros):
    rng = np.random.default_rng(seed)
    values = rng.gamma(2, size=2000) ** power * (rng.random(2000) > 0.6 * zeros)
    own = Band("a", "a", "continuous", values.mean(), values.std(), -1.0, 9.0, 1.0)
    bands = [own, *spline_bands(own, values, df)]
    design = np.column_stack([np.ones(2000), *(it.transformed(values) for it in bands)])
    assert design.T @ design / 2000 == pytest.approx(np.eye(df + 1), abs=1e-6)
    knots = np.array(bands[1].knots)
    inside = (knots[0] <= values) & (values <= knots[-1])
    spline = CubicSpline(knots, rng.normal(size=df + 1), bc_type="natural")(values[inside])
    fit = design[inside] @ np.linalg.lstsq(design[inside], spline)[0]
    assert fit == pytest.approx(spline, abs=1e-6 * np.abs(spline).max())
    beyond = bands[-1].transformed(knots[-1] + np.ptp(knots) * np.array([-1e-7, 0, 1, 2]))
    assert np.diff(beyond) / [1e-7, 1, 1] == pytest.approx(beyond[3] - beyond[2], rel=1e-3)


def test_a_smooth_term_is_crossed_grouped_and_compared_as_one(herd):
    study = load(herd, "s(cover, 3)", "night:s(cover, 3)", "food", by={"twilight": ["s(cover, 3)"]})
    plain = [f"s(cover).{n}" for n in (1, 2, 3)]
    assert [it.name for it in study.terms] == [*plain, *(f"night:{it}" for it in plain), "food"]
    assert study.model.factors[1].parameters == tuple(f"habitat.{it}" for it in plain)
    linear = spaces_of(study)["linear-cover"]
    assert [it for it in linear.names if "cover" in it] == [
        "habitat.s(cover).1[twilight=false]",
        "habitat.s(cover).1[twilight=true]",
        "habitat.night:s(cover).1",
    ]
    again = Landscape(study.grid, study.bands, study.sources).read(list(study.blocks))
    assert all(np.array_equal(again[it], study.blocks[it], equal_nan=True) for it in again)


def test_each_map_of_a_dated_layer_gets_the_same_spline(herd, noise):
    maps = {"2020-01-13": noise, "2020-01-17": noise.T + 1}
    for day, values in maps.items():
        herd.raster(f"green_{day}.tif", values.copy())
    study = load(herd, "s(green, 2)", layers={"green": {"files": "green_*.tif"}})
    assert study.model.dated == (0, 1)
    for index, values in enumerate(maps.values()):
        blocks = study.read_dated((index, index), list(study.blocks))
        expected = [it.transformed(values[25, 21].astype(float)) for it in study.bands]
        assert herd.at(study, 25, 21, blocks) == pytest.approx(expected, abs=1e-6)
    assert np.mean(study.series[1].means) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("habitat", "words"),
    [
        (["s(cover)", "cover"], "has the straight line in it"),
        (["s(cover)", "s(cover, 5):night"], "the same degrees of freedom"),
        (["s(cover, 1)"], "2 to 12 degrees of freedom"),
        (["s(cover, k = 5)"], "one less than mgcv's k"),
        (["s(cover)^2"], "like"),
        (["s(cover):s(food)"], "must be one of"),
        (["s(night)"], "is not a layer"),
        (["s(wood)"], "too few distinct values"),
        (["s(land)"], "has classes"),
        (["daily"], "cross it with a layer"),
    ],
)
def test_a_term_that_cannot_be_is_refused(herd, noise, habitat, words):
    herd.raster("land.tif", np.digitize(noise, [-1, 1]).astype("uint8"))
    layers = {
        "wood": {"file": "land.tif", "classes": [1]},
        "land": {"file": "land.tif", "kind": "categorical"},
    }
    assert words in herd.refusal(
        {"interval": "2h"}, layers=LAYERS | layers, model={"habitat": habitat}
    )


def test_twilight_and_the_daily_waves_are_those_at_each_steps_end(herd):
    study = load(herd, "cover", "cover:twilight", "food:daily")
    waves = [f"daily.{it}" for it in ("sin24", "cos24", "sin12", "cos12")]
    assert [it.name for it in study.terms[2:]] == [f"food:{it}" for it in waves]
    conditions, hours = study.tracks[0].conditions, 2 * np.arange(1, 61) % 24
    # The sun is up from 06:40 to 15:40 UTC. It is 7° below at 06:00, and 4° below at 16:00.
    assert set(hours[conditions.levels["twilight"] == 1]) == {16}
    solar = hours + 1 - 9 / 60  # at 15 E, with the equation of time for mid-January
    assert conditions.covariates["daily.cos24"] == pytest.approx(
        np.cos(solar * np.pi / 12), abs=0.01
    )
    assert conditions.covariates["daily.sin12"] == pytest.approx(
        np.sin(solar * np.pi / 6), abs=0.02
    )
    spaces = spaces_of(study)
    assert len(spaces["full"].axes) - len(spaces["without-daily"].axes) == 4
    assert "without-twilight" in spaces and not any("sin24" in it for it in spaces)


@given(st.floats(-180, 180), st.integers(0, 20_000))
def test_the_sun_is_highest_at_solar_noon(longitude, day):
    seconds = 86400.0 * day + np.arange(0, 86400, 60)
    place = np.array([longitude]), np.array([40.0]), "EPSG:4326"
    noon = time_covariates(["daily.cos24"], seconds, place)["daily.cos24"].argmin()
    elevations = sun_elevation(seconds, longitude, 40.0)
    assert elevations[noon] > elevations.max() - 0.45  # the most that a day adds


def test_daily_has_only_the_waves_that_the_schedule_shows(herd):
    study = load(herd, "food:daily", interval="6h")
    assert [it.name for it in study.terms] == ["food:daily.sin24", "food:daily.cos24"]
    assert any("only that of 24 hours" in it for it in study.data_summary["notes"])
    refusal = herd.refusal({"interval": "12h"}, layers=LAYERS, model={"habitat": ["food:daily"]})
    assert "three or more times" in refusal


def test_a_users_own_twilight_and_daily_keep_their_meaning(herd):
    study = herd.load(
        {"interval": "2h"},
        layers={"cover": "cover.tif", "daily": "food.tif"},
        periods={"twilight": {"from": "01-15", "to": "01-31"}},
        model={"habitat": ["cover:daily", "cover:twilight"]},
    )
    assert study.terms[0].other == 1 and not study.covariates
    assert study.tracks[0].conditions.levels["twilight"].tolist() == [0] * 23 + [1] * 37
