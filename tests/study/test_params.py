import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.errors import InputError
from rovedist.model.parameters import Parameters
from rovedist.model.spec import ModelSpec, Term
from rovedist.study.params import format_params, read_params

TERMS = ("slope", "slope^2", "tree cover.é")
STUDY = SimpleNamespace(model=ModelSpec(1, 1, 1, tuple(Term(t, 0) for t in TERMS), "linear"))
KERNEL = "step_rate = 0.01\nstep_shape = 1\n"


def pair(high):
    return st.lists(st.floats(0, high), min_size=2, max_size=2).map(sorted)


@given(
    pair(1),
    pair(1),
    pair(math.inf),
    st.dictionaries(st.sampled_from(TERMS), st.floats(-9, 9)),
    st.sampled_from(["saturating", "linear"]),
)
def test_parameters_read_back_exactly(tmp_path_factory, rates, decays, falloffs, habitat, learning):
    reference, working = (rates[1], decays[0], falloffs[0]), (rates[0], decays[1], falloffs[1])
    parameters = Parameters(1 / 3, 1.1, 1e-5, *reference, *working, habitat, learning)
    path = tmp_path_factory.getbasetemp() / "params.toml"
    path.write_text(format_params(parameters), encoding="utf-8")
    assert read_params(path, STUDY) == parameters


def test_what_is_left_out_is_absent(folder):
    parameters = read_params(folder.path / folder.write(KERNEL + '"habitat.slope" = 2'), STUDY)
    assert parameters == Parameters(0.01, 1, habitat={"slope": 2}, learning="linear")
    assert "reference" not in format_params(parameters)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("step_rate = 1", "step_shape is missing"),
        (KERNEL + "reference_learning = 1", "lacks reference_decay and reference_falloff"),
        (KERNEL + "steprate = 1", "steprate is not a parameter"),
        (KERNEL + "[habitat]\nheight = 1", "habitat.height is not a parameter"),
        (KERNEL + "baseline = true", "baseline must be a number"),
        (KERNEL + "baseline = nan", "baseline is nan"),
        (KERNEL + 'learning = "fast"', "saturating"),
        (KERNEL + '"habitat.slope" = 1\nhabitat.slope = 2', "given twice"),
        (KERNEL + "working_learning = 1\nworking_decay = 1\nworking_falloff = inf", "not exceed"),
    ],
)
def test_wrong_parameters_are_named(folder, text, words):
    with pytest.raises(InputError, match=f"p.toml: .*{words}"):
        read_params(folder.path / folder.write(text, "p.toml"), STUDY)
