import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.errors import InputError
from rovedist.inference.maximise import predicted_gain
from rovedist.inference.reduced import reductions
from rovedist.inference.search_space import search_space
from rovedist.model.parameters import LASTING, Scales
from rovedist.model.spec import Factor, ModelSpec, Term

SPREADS = {"slope": 1.0, "slope^2": 2.0, "forest": 1.0}
SCALES = Scales(25.0, 7000.0, 1000.0, 140.0, 56.0, 900.0, 1000, "saturating", SPREADS)
SPEC = ModelSpec(25.0, 7000.0, 1000.0, tuple(Term(name, 0) for name in SPREADS))
REDUCTIONS = reductions("saturating", {"slope": ["slope", "slope^2"], "forest": ["forest"]})


@given(
    st.lists(st.floats(-50, 50), min_size=15, max_size=15),
    st.sampled_from([{}, *REDUCTIONS.values(), {"working_learning": 0.3}, {"working_decay": 0.0}]),
    st.sampled_from(["saturating", "linear"]),
    st.sampled_from([SPEC.memories, (*SPEC.memories, LASTING)]),
)
def test_every_projected_point_is_a_valid_model(x, fixed, learning, memories):
    spec = replace(SPEC, learning=learning, memories=memories)
    space = search_space(spec, replace(SCALES, learning=learning), fixed)
    point = space.project(np.array(x[: len(space.axes)]))
    parameters = space.parameters(point)
    spec.check(parameters)
    np.testing.assert_allclose(space.point(parameters.values()), point, atol=1e-9)
    for name, value in fixed.items():
        is_absent = name.startswith(LASTING) and LASTING not in memories
        assert parameters.values().get(name, 0) == (0 if is_absent else value)


def test_reduced_models_count_their_free_parameters():
    free = {name: len(search_space(SPEC, SCALES, f).axes) for name, f in REDUCTIONS.items()}
    assert free == {
        "no-memory": 5,
        "no-working-memory": 9,
        "no-lasting-memory": 12,
        "no-spatial-learning": 10,
        "instant-learning": 11,
        "no-forgetting": 11,
        "exponential-steps": 11,
        "no-distance-decay": 10,
        "no-habitat": 9,
        "without-slope": 10,
        "without-forest": 11,
    }


@pytest.mark.parametrize("learning", ["saturating", "linear"])
def test_lasting_memory_adds_two_parameters_that_no_order_ties(learning):
    def space(memories, **fixing):
        spec = replace(SPEC, memories=memories, learning=learning)
        return search_space(spec, replace(SCALES, learning=learning), fixing)

    paper, full = space(("reference", "working")), space(("reference", "working", "lasting"))
    assert set(full.names) - set(paper.names) == {"lasting_learning", "lasting_falloff"}
    assert len(full.pairs) == len(paper.pairs)
    assert (
        space(("reference", "working", "lasting"), **REDUCTIONS["no-lasting-memory"]).names
        == paper.names
    )
    assert ("baseline" in space(("lasting",)).names) == (learning == "saturating")


def test_a_fixed_value_carries_its_partner_along():
    space = search_space(replace(SPEC, fixed={"reference_falloff": math.inf}), SCALES)
    assert space.fixed["working_falloff"] == math.inf


def test_bounds_from_zero_to_infinity_can_be_searched():
    bounds = {"reference_falloff": (0.0, math.inf), "step_shape": (0.5, 2.0)}
    space = search_space(replace(SPEC, bounds=bounds), SCALES)
    assert np.isfinite([space.lower, space.upper]).all()
    assert space.parameters(space.upper).step_shape == 2.0


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("reference_falloff", (1, 5)),
        ("reference_falloff", (0.1, 5)),
        ("working_falloff", (1e-6, 1e-5)),
    ],
)
def test_a_partners_default_bounds_give_way_to_the_users(name, bounds):
    space = search_space(replace(SPEC, bounds={name: bounds}), SCALES)
    axis = space.axes[space.names.index(name)]
    assert (axis.low, axis.high, len(space.axes)) == (*bounds, 12)


def test_contradictory_choices_are_refused_by_name():
    choices = {"fixed": {"working_decay": 0.1}, "bounds": {"reference_decay": (0.2, 0.5)}}
    with pytest.raises(InputError, match="reference_decay must not exceed working_decay"):
        search_space(replace(SPEC, **choices), SCALES)


def test_defaults_scale_with_the_animal():
    deer = search_space(SPEC, SCALES)
    wide = replace(SCALES, cell=250.0, mean_step=1400.0, median_step=560.0)
    elk = search_space(SPEC, replace(wide, max_step=70000.0, max_learning_distance=10000.0))
    per_metre = [name.endswith(("rate", "falloff")) for name in deer.names]
    for small, large in [(deer.typical(), elk.typical()), (deer.lower, elk.lower)]:
        np.testing.assert_allclose(small - large, np.log(10) * np.array(per_metre), atol=1e-9)


def test_the_plateau_of_a_vanishing_learning_rate_is_no_optimum():
    space = search_space(SPEC, SCALES)
    x = space.point(space.parameters(space.typical()).values() | {"working_learning": 1e-8})
    index, gradient, curvature = space.names.index("working_learning"), np.zeros(12), np.eye(12)
    gradient[index], curvature[index, index] = 1e-5, 1e-12
    assert predicted_gain(space, x, gradient, curvature) == pytest.approx(50)


@given(st.lists(st.floats(-50, 50), min_size=14, max_size=14))
def test_levels_get_axes_of_their_own_and_keep_the_order_of_the_memories(x):
    sex = Factor("sex", ("f", "m"), ("reference_decay", "habitat.forest"))
    spec = replace(SPEC, factors=(sex,))
    space = search_space(spec, SCALES)
    assert {"reference_decay[sex=f]", "habitat.forest[sex=m]"} < set(space.names)
    point = space.parameters(space.project(np.array(x)))
    for level in sex.levels:
        own = spec.parameters_at(point, {"sex": level})
        assert own.reference_decay == point.values()[f"reference_decay[sex={level}]"]
        SPEC.check(own)
