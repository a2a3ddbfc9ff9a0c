"""Groups, night, periods, covariates and crossed terms, from the study file."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rovedist.commands.loglik import loglik
from rovedist.errors import InputError
from rovedist.study.calendar import in_period, sun_elevation
from rovedist.study.models import spaces_of
from rovedist.study.params import format_params, read_params
from rovedist.study.study import Period

TRACKS = {"animals": "animals.csv", "covariates": ["Temp"]}
LAYERS = {"cover": "cover.tif", "food": "food.tif"}
PERIODS = {"late": {"from": "01-15", "to": "01-31"}, "summer": {"from": "06-01", "to": "08-31"}}
BY_SEX = {"by": {"sex": ["reference_decay"]}}


@pytest.fixture
def herd(folder, noise):
    """Three animals for four January days near 45 N, 15 E, with a temperature that counts rows."""
    folder.raster("cover.tif", noise)
    folder.raster("food.tif", noise.T.copy())
    cells, hours = [(20 + i % 17, 20 + i % 3) for i in range(51)], np.arange(51) % 17 * 6
    header, *rows = (
        (folder.path / folder.walk(cells, [*"a" * 17, *"b" * 17, *"c" * 17], hours))
        .read_text()
        .split()
    )
    folder.write("\n".join([f"{header},temp", *(f"{row},{i}.5" for i, row in enumerate(rows))]))
    folder.write("animal,sex\na,f\nb,m\nc,f\n", "animals.csv")
    return folder


def load(herd, tracks=None, **model):
    return herd.load(TRACKS | (tracks or {}), layers=LAYERS, periods=PERIODS, model=model)


def refusal(herd, tracks=None, **model):
    with pytest.raises(InputError) as caught:
        load(herd, tracks, **model)
    return str(caught.value)


def seconds(*times):
    return np.array(times, "datetime64[s]").astype(float)


def test_the_suns_elevation_at_known_times():
    solstice, equinox = seconds("2020-06-20T12:01:40"), seconds("2021-03-20T09:37")
    assert sun_elevation(solstice, 0, 51.48)[0] == pytest.approx(90 - 51.48 + 23.437, abs=0.02)
    assert sun_elevation(solstice, 180, 70)[0] == pytest.approx(3.437, abs=0.02)  # the midnight sun
    assert sun_elevation(equinox, 0, 90)[0] == pytest.approx(0, abs=0.02)
    # On 3 November the sun is 16.4 minutes ahead of the clock, so at the equator it sets by 17:44.
    assert list(sun_elevation(seconds("2021-11-03T17:43", "2021-11-03T17:44"), 0, 0) > 0) == [
        True,
        False,
    ]


def test_a_period_takes_both_its_days_in_the_studys_zone_and_may_span_new_year():
    times = seconds(
        "2019-12-14T23:30", "2019-12-15", "2020-02-29", "2020-03-31T23:59", "2020-04-01"
    )
    assert list(in_period(Period("12-15", "03-31"), times)) == [False, True, True, True, False]
    assert (
        list(in_period(Period("12-15", "03-31", "Europe/Rome"), times)) == [True] * 3 + [False] * 2
    )


def test_conditions_are_those_at_the_steps_end(herd):
    study = load(herd, habitat=["cover:night", "late:food", "cover^2:Temp", "cover:food"], **BY_SEX)
    assert [term.name for term in study.terms] == [
        "cover:night",
        "late:food",
        "cover^2:Temp",
        "cover:food",
    ]
    conditions, (center, scale) = study.tracks[1].conditions[:16], study.covariates["Temp"]
    assert list(conditions.levels["night"]) == [1, 0, 1, 1] * 4 and set(
        conditions.levels["sex"]
    ) == {1}
    assert list(conditions.levels["late"]) == [0] * 7 + [1] * 9
    assert center + scale * conditions.covariates["Temp"] == pytest.approx(np.arange(18, 34) + 0.5)
    everyone = np.concatenate([t.conditions.covariates["Temp"][t.scored] for t in study.tracks])
    assert (everyone.mean(), everyone.std()) == pytest.approx((0, 1))
    assert study.data_summary["levels"]["sex=f"] == [2, 32]


@pytest.mark.parametrize(
    "text",
    [
        "Deer of 2020\n\nAnimal;SEX\nA; f\n;\nB;m\nC;F\nd;unknown\nC;f\n",
        "tag-id,animal-id,animal-sex\n1,a,f\n2,b,m\n3,c,f\n4,c,\n",
    ],
)
def test_a_table_of_animals_as_people_save_it(herd, text):
    herd.write(text, "animals.csv")
    study = load(herd, **BY_SEX)
    assert study.model.names_of("reference_decay") == [
        "reference_decay[sex=f]",
        "reference_decay[sex=m]",
    ]
    assert [track.conditions.levels["sex"][0] for track in study.tracks] == [0, 1, 0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("animal,sex\na,f\nb,m\n", "has no row for the animal c"),
        ("animal,sex\na,f\nb,NA\nc,m\n", "row 3 (animal b): sex 'NA' is empty"),
        ("animal,sex\na,f\nb,m\nc,f\na,m\n", "row 5 (animal a): sex 'm' differs from row 2"),
        ("animal,age\na,1\n", "The columns are animal, age"),
        ("animal,sex\na,f\nb,f\nc,f\nd,m\n", "no other level has steps"),
    ],
)
def test_a_wrong_table_of_animals(herd, text, said):
    herd.write(text, "animals.csv")
    assert said in refusal(herd, **BY_SEX)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ({"habitat": ["cover:summer"]}, "No step is at the level summer=true"),
        ({"habitat": ["cover:sex"]}, "use [model.by]"),
        ({"habitat": ["night"]}, "cross it with a layer"),
        ({"habitat": ["cover:food", "food:cover"]}, "twice"),
        (
            {"habitat": ["cover", "cover:night"], "by": {"night": ["habitat.cover"]}},
            "cannot be told apart",
        ),
        ({"by": {"night": ["reference_decay"]}}, "can differ only between animals"),
        ({"by": {"sex": ["reference_deacy"]}}, "did you mean reference_decay?"),
        ({"by": {"sex": ["persistence"]}}, "is not a parameter"),
        ({"by": {"state": ["habitat.cover"]}}, "kept for the hidden states"),
        ({"by": {"food": ["step_rate"]}}, "food is two of"),
        ({"by": {"sex": ["baseline"]}, "memories": []}, "is not a parameter"),
        (
            {"by": {"sex": ["baseline", "reference_learning"]}, "learning": "linear"},
            "one of the two",
        ),
        ({"states": 3}, "model.states is 3"),
        (BY_SEX | {"fixed": {"reference_decay[sex=x]": 0.1}}, "reference_decay[sex=f]"),
    ],
)
def test_a_wrong_model(herd, model, said):
    assert said in refusal(herd, **model)


def test_a_covariate_that_is_missing_for_a_step(herd):
    text = (herd.path / "tracks.csv").read_text()
    herd.write(text.replace(",0.5\n", ",\n").replace(",5.5\n", ",-9999\n"))
    message = refusal(herd, habitat=["cover:Temp"])
    assert "1 fix is without a value of the covariate Temp" in message and "row 7" in message
    assert load(herd, {"drop": ["no_covariate"]}, habitat=["cover:Temp"]).n_steps == 46
    assert load(herd).n_steps == 48
    assert "tracks.covariates has 'snow'" in refusal(herd, {"covariates": ["snow"]})


def test_a_covariate_with_decimal_commas_is_the_same(herd):
    plain = load(herd, habitat=["cover:Temp"])
    herd.write((herd.path / "tracks.csv").read_text().replace(",", ";").replace(".", ","))
    assert load(herd, habitat=["cover:Temp"]).covariates == plain.covariates


def test_parameter_files_by_level(herd):
    study = load(herd, states=2, by={"night": ["step_rate"], "sex": ["food"]})
    text = """step_shape = 1.1\nstay = 0.9\n"step_rate[state=1]" = 0.1
        "step_rate[night=true,state=2]" = 0.2
        "step_rate[night=false,state=2]" = 0.3\n[habitat]\n"food[sex=m]" = 2\nfood = 1"""
    p = read_params(herd.path / herd.write(text, "p.toml"), study)
    at = [study.model.parameters_at(p, stratum) for stratum in study.model.strata]
    assert [it.step_rate for it in at] == [0.1, 0.3] * 2 + [0.1, 0.2] * 2
    assert [it.habitat["food"] for it in at] == [1, 1, 2, 2] * 2
    assert (
        read_params(herd.path / herd.write(format_params(p), "q.toml"), study).values()
        == p.values()
    )
    for line, said in [
        ('"step_rate[state=1]" = 0.1', "step_rate[night=false,state=1] is missing"),
        ("stay = 0.9", "stay is missing"),
    ]:
        with pytest.raises(InputError) as caught:
            read_params(herd.path / herd.write(text.replace(line, ""), "p.toml"), study)
        assert said in str(caught.value)


def test_each_option_has_a_model_without_it(herd):
    habitat = ["cover", "cover:night", "food:Temp", "cover:food"]
    spaces = spaces_of(
        load(
            herd,
            habitat=habitat,
            states=2,
            turning=True,
            by={"night": ["step_rate"], "sex": ["reference_decay"]},
        )
    )
    lost = {name: set(spaces["full"].names) - set(it.names) for name, it in spaces.items()}
    assert lost["no-turning"] == {"persistence[state=1]", "persistence[state=2]"}
    assert lost["without-Temp"] == {"habitat.food:Temp"} and lost["without-cover:food"] == {
        "habitat.cover:food"
    }
    assert lost["without-food"] == {"habitat.food:Temp", "habitat.cover:food"}
    assert (
        "habitat.cover:night" in lost["without-night"]
        and "step_rate[state=2]" in spaces["without-night"].names
    )
    assert "reference_decay" in spaces["without-sex"].names
    assert not any("stay" in name or "state" in name for name in spaces["one-state"].names)


OPTIONS = ["dated", "night", "winter", "temperature", "sex", "turning", "states", "lasting"]


@pytest.mark.parametrize(
    "options", [*([it] for it in OPTIONS), OPTIONS[:-1], OPTIONS], ids="+".join
)
def test_each_step_agrees_with_the_reference_program(reference_data, tmp_path, options):
    seed = str(1 + OPTIONS.index(options[-1]) + len(options))
    subprocess.run(
        [sys.executable, reference_data / "extended.py", tmp_path, "--seed", seed, *options],
        check=True,
    )
    found = loglik(tmp_path / "study.toml", tmp_path / "params.toml").steps
    np.testing.assert_allclose(
        found, pd.read_csv(tmp_path / "expected-steps.csv").loglik, atol=1e-5, rtol=0
    )
