"""The ModelSpec, from the study file and from the length of the steps."""

import math
from collections.abc import Sequence
from dataclasses import replace

from rovedist.errors import InputError
from rovedist.model.grid import Floats
from rovedist.model.parameters import HABITAT, MEMORIES, ORDERED, PAPER_MEMORIES, base_of, domain
from rovedist.model.spec import ModelSpec, Term
from rovedist.study import limits
from rovedist.study.factors import Groups, factors_of, named_parameters
from rovedist.study.layers.landscape import Landscape
from rovedist.study.placement import round_up, usual_step
from rovedist.study.study import Band
from rovedist.study.study_file import ModelTable, StudyFile

STEP_MARGIN = 1.5
"""Default `max_step` over the longest step. A kernel cut off at that step would be biased."""
RANDOM_FROM = 5
"""The number of animals from which their habitat coefficients vary, if `random` is unset."""
ALL_HABITAT = "habitat"


def distances(model: ModelTable, cell: float, lengths: Floats, longest: str) -> tuple[float, float]:
    """`max_step` and `max_learning_distance`. `longest` says where the longest step is."""
    max_step = model.max_step or round_up(max(STEP_MARGIN * lengths.max(), 10 * cell))
    if max_step > limits.STEP_CELLS * cell and model.max_step is None:
        raise InputError(
            f"The longest step, {lengths.max():,.0f} m {longest}, needs a max_step of "
            f"{max_step / cell:,.0f} cells of {cell:g} m; the limit is {limits.STEP_CELLS:,}. If "
            'one of the two is wrong, set model.max_step and put drop = ["beyond_max_step"] under '
            f"[tracks]. If not, set cell = {round_up(max_step / limits.STEP_CELLS):g} or more "
            "under [grid]."
        )
    learning = model.max_learning_distance
    if learning is None:
        learning = cell * min(max(40, math.ceil(2.5 * usual_step(lengths) / cell)), 100)
    return max_step, learning


def check_reach(spec: StudyFile, cell: float) -> None:
    """Refuse a distance in the study file that spans too many cells, or too few."""
    reaches = [
        ("model.max_step", spec.model.max_step, limits.STEP_CELLS),
        ("model.max_learning_distance", spec.model.max_learning_distance, limits.LEARNING_CELLS),
        *((f"layers.{n}.window", v.window, limits.WINDOW_CELLS) for n, v in spec.layers.items()),
    ]
    for key, metres, limit in reaches:
        if metres and metres > limit * cell:
            raise InputError(
                f"{key} is {metres / cell:,.0f} cells of {cell:g} m; the limit is {limit:,}. "
                f"Lower it, or set a coarser cell under [grid]: {round_up(metres / limit):g} m "
                "or more."
            )
    if spec.model.max_step and spec.model.max_step < cell:
        raise InputError(f"model.max_step is in metres, and must be at least a cell ({cell:g} m)")


def _random(
    listed: Sequence[str] | None, spec: ModelSpec, bands: Sequence[Band], animals: int
) -> tuple[str, ...]:
    """The parameters that vary between animals. "habitat" stands for all the coefficients that are
    not fixed, unless a layer has that name, and those are the default with enough animals."""
    fixed = {*map(base_of, spec.fixed)}
    habitat = [name for term in spec.terms if (name := HABITAT + term.name) not in fixed]
    if listed is None:
        return tuple(habitat) if animals >= RANDOM_FROM else ()
    is_layer = any(band.layer == ALL_HABITAT for band in bands)
    names = [
        name for it in listed for name in (habitat if it == ALL_HABITAT and not is_layer else [it])
    ]
    return named_parameters("model.random", names, spec, bands)


def make_model_spec(
    study_file: StudyFile,
    cell: float,
    reaches: tuple[float, float],
    terms: tuple[Term, ...],
    landscape: Landscape,
    groups: Groups,
    animals: int,
) -> ModelSpec:
    model, dated = study_file.model, [it.source.layer for it in landscape.transforms if it.span]
    memories = PAPER_MEMORIES if model.memories is None else model.memories
    spec = ModelSpec(
        cell,
        *reaches,
        terms,
        learning=model.learning,
        memories=tuple(memory for memory in MEMORIES if memory in memories),
        choose_memories=model.memories is None,
        fixed=dict(model.fixed),
        bounds=dict(model.bounds),
        edge=model.edge,
        bias_correction=model.bias_correction,
        choose_burn_in=model.burn_in is None,
        turning=model.turning,
        dated=tuple(index for index, band in enumerate(landscape.bands) if band.layer in dated),
    )
    spec = replace(spec, factors=factors_of(study_file, spec, landscape.bands, groups))
    spec = replace(spec, random=_random(model.random, spec, landscape.bands, animals))
    if problems := _problems(spec):
        raise InputError("\n".join(problems))
    return spec


def _problems(model: ModelSpec) -> list[str]:
    found = []
    if "working" in model.memories and "reference" not in model.memories:
        found.append("model.memories: working memory needs reference memory")
    absent = tuple(memory for memory in MEMORIES if memory not in model.memories)
    fixed = {name: (value, value) for name, value in model.fixed.items()}
    for table, ranges in (("fixed", fixed), ("bounds", model.bounds)):
        for name, (low, high) in ranges.items():
            error = model.domain_error(name, low, model.learning)
            error = error or model.domain_error(name, high, model.learning)
            if not error and name.startswith(absent):
                error = f"{name} belongs to a memory that model.memories does not list"
            elif name == "baseline" and model.learning == "linear" and (low, high) != (1, 1):
                error = "baseline is always 1 under linear learning"
            elif not error and table == "bounds" and low >= high:
                error = f"{name} must be [lowest, highest]; to fix it, use [model.fixed]"
            elif table == "bounds" and name in fixed:
                error = f"{name} is also in [model.fixed]; keep one of the two"
            if error:
                found.append(f"model.{table}: {error}")
    if "working" in model.memories and not found:
        ranges = {**model.bounds, **fixed}
        for smaller, larger in ORDERED:
            low = ranges.get(smaller, domain(smaller, model.learning))[0]
            if low > ranges.get(larger, domain(larger, model.learning))[1]:
                found.append(f"model.fixed and model.bounds must allow {smaller} <= {larger}")
    return found
