"""One synthetic study, refitted as a user's would be. Each refit is a dict of plain values."""

import math
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rovedist.cluster.pool import InProcess
from rovedist.cluster.start import Workers
from rovedist.fitting.evaluator import Evaluator
from rovedist.inference.differences import DIFFERENCE
from rovedist.inference.draws import SPARE, Draws
from rovedist.inference.marginal import alternate, first_effects
from rovedist.inference.outcome import Fit
from rovedist.inference.population import MAX_ROUNDS, Population
from rovedist.inference.reduced import FULL
from rovedist.model.parameters import Parameters
from rovedist.progress import Progress
from rovedist.results.estimates import result_of
from rovedist.simulation.seasonal import OPTIONS, truth_of, write_seasonal
from rovedist.simulation.synthetic import TRUTH, Design, write_synthetic
from rovedist.stages.complete import Stages
from rovedist.store import groups
from rovedist.store.opening import create_or_open
from rovedist.store.run import Run
from rovedist.study.load import load_study
from rovedist.study.models import spaces_of

RELEASE = Design(
    animals=6,
    fixes=500,
    blocks=2,
    max_step=1200.0,
    max_learning_distance=200.0,
    optimiser={"particles": 8, "generations": 3},
)
RESIDENT = replace(RELEASE, unseen=600, truth=replace(TRUTH, reference_decay=0.005, baseline=0.002))
FORGETFUL = replace(
    RELEASE, animals=4, fixes=400, truth=Parameters(0.01, 1.1, habitat=TRUTH.habitat)
)
COARSE = replace(
    RELEASE,
    blocks=1,
    max_step=400.0,
    max_learning_distance=100.0,
    truth=replace(
        TRUTH,
        step_rate=0.036,
        baseline=0.01,
        reference_decay=0.04,
        reference_falloff=0.06,
        working_falloff=0.09,
    ),
)
"""About half of the steps stay in their cell."""
SPREAD, POPULATION = 0.5, 500
RUN = 8
"""The mean length of a run of missed fixes."""
DRAWS = 200
SPREADS = {"step_rate": 0.4, "reference_decay": 0.7, "reference_falloff": 0.25}
"""Of random effects: about those of the paper's deer."""
POPULATIONS = replace(
    RELEASE, animals=17, fixes=200, max_step=800.0, model={"burn_in": "0d", "random": [*SPREADS]}
)
SEX_DIFFERS = [
    "reference_decay",
    "step_rate",
    "reference_falloff",
    "habitat.slope",
    "habitat.forest",
]
BY_SEX = [f"difference.{name}[sex=m]-[sex=f]" for name in SEX_DIFFERS]


@dataclass(frozen=True)
class Scenario:
    """`fix_rate` is met at random, or `in_runs`. With `differ`, animals vary around the truth.

    Scenarios with the same `data` get the same studies. `options` are those of the synthetic
    animals and of their model. With `sexes`, animals that are not made to differ by sex are fitted
    as if they did. `spreads` are those of the fit's random effects; if they are `skewed`, they are
    neither normal nor independent, and the habitat coefficients vary too.
    """

    design: Design
    fix_rate: float = 1.0
    in_runs: bool = False
    differ: bool = False
    data: str = ""
    options: tuple[str, ...] = ()
    sexes: bool = False
    spreads: Mapping[str, float] = field(default_factory=dict)
    skewed: bool = False

    @property
    def truth(self) -> dict[str, float]:
        """With the differences between the sexes."""
        values = truth_of(self.design, self.options)
        if "states" in self.options and "persistence" in values:
            values |= dict.fromkeys(
                ("persistence[state=1]", "persistence[state=2]"), values["persistence"]
            )
            del values["persistence"]
        if "sex" in self.options:
            values[BY_SEX[0]] = values["reference_decay[sex=m]"] - values["reference_decay[sex=f]"]
        values |= {f"spread.{name}": it for name, it in self.spreads.items()}
        return dict.fromkeys(BY_SEX, 0.0) if self.sexes else values


SCENARIOS = {
    "release": Scenario(RELEASE),
    "release-0d": Scenario(replace(RELEASE, model={"burn_in": "0d"}), data="release"),
    "resident": Scenario(RESIDENT),
    "mixed": Scenario(replace(RESIDENT, unseen=(0, 600))),
    **{
        f"{cell}-{rate:.0%}-{'runs' if in_runs else 'random'}": Scenario(design, rate, in_runs)
        for cell, design in (("fine", RELEASE), ("coarse", COARSE))
        for rate in (0.6, 0.8)
        for in_runs in (False, True)
    },
    "5-differ": Scenario(replace(RELEASE, animals=5, fixes=400), differ=True),
    "17-differ": Scenario(replace(RELEASE, animals=17, fixes=400), differ=True),
    **{option: Scenario(RELEASE, options=(option,)) for option in OPTIONS},
    "all-options": Scenario(RELEASE, options=tuple(OPTIONS)),
    "sexes-alike": Scenario(
        replace(RELEASE, animals=12, fixes=400, model={"by": {"sex": SEX_DIFFERS}}),
        differ=True,
        sexes=True,
    ),
    "random": Scenario(POPULATIONS, spreads=SPREADS),
    "random-zero": Scenario(POPULATIONS, spreads=SPREADS | {"reference_decay": 0.0}),
    "random-skewed": Scenario(
        replace(POPULATIONS, model=POPULATIONS.model | {"random": [*SPREADS, "habitat"]}),
        spreads=SPREADS,
        skewed=True,
    ),
}
MANY = "population"
"""The fit to many animals that differ. For samples of them it is the truth of the parameters that
are not fitted as random."""


def varied(p: Parameters, rng: np.random.Generator) -> Parameters:
    """All but the shape of step lengths varies. The memories move together, to keep their order."""
    factors = {}
    values = {
        name: value * factors.setdefault(name.split("_")[-1], math.exp(SPREAD * rng.normal()))
        for name, value in p.values().items()
        if name != "step_shape"
    }
    shares = {n: min(v, 1.0) for n, v in values.items() if n.endswith(("learning", "decay"))}
    return Parameters.from_values(p.values() | values | shares, p.learning)


def member(
    mean: Parameters, spreads: Mapping[str, float], rng: np.random.Generator, skewed: bool = False
) -> Parameters:
    """An animal of a population that is log-normal, or else log-gamma with a correlation of 0.5."""
    normal, values = rng.normal(size=len(spreads)), mean.values()
    if skewed:
        normal = (rng.gamma(2.0) + rng.gamma(2.0, size=len(spreads)) - 4) / 2
        values |= {f"habitat.{name}": it + rng.normal(0, 0.2) for name, it in mean.habitat.items()}
    for (name, spread), deviation in zip(spreads.items(), normal, strict=True):
        values[name] = min(values[name] * math.exp(spread * deviation), 1.0)
    for trait in ("decay", "falloff") if mean.working_learning else ():
        values[f"working_{trait}"] = max(values[f"working_{trait}"], values[f"reference_{trait}"])
    return Parameters.from_values(values, mean.learning)


def _miss_fixes(path: Path, scenario: Scenario, rng: np.random.Generator) -> None:
    """By a Markov chain that is at a fix for `fix_rate` of the time."""
    header, *rows = path.read_text().splitlines()
    regain = 1 / RUN if scenario.in_runs else scenario.fix_rate
    lose, kept, working = regain * (1 - scenario.fix_rate) / scenario.fix_rate, [], True
    for row, chance in zip(rows, rng.random(len(rows)), strict=True):
        working = chance >= lose if working else chance < regain
        kept += [row] * bool(working)
    path.write_text("\n".join([header, *kept]))


def _give_sexes(path: Path, animals: int) -> None:
    """A third are male."""
    rows = [f"synthetic-{animal + 1},{'ffm'[animal % 3]}" for animal in range(animals)]
    path.with_name("animals.csv").write_text("\n".join(["animal,sex", *rows]))
    path.write_text(path.read_text().replace("[tracks]", '[tracks]\nanimals = "animals.csv"'))


@contextmanager
def opened(path: Path) -> Iterator[tuple[Run, Stages]]:
    """A study's new run, which computes in this process."""
    with (
        create_or_open(path.with_name("run"), load_study(path), None) as run,
        Workers(InProcess(), run.folder, print) as workers,
    ):
        yield run, Stages(run, workers, Progress())


@contextmanager
def fitted(path: Path, *further: str) -> Iterator[tuple[Run, Stages]]:
    """A study's run with its fit, any random effects and these `further` stages."""
    with opened(path) as (run, stages):
        names = groups.FIT, *[groups.POPULATION] * bool(run.study.model.random), *further
        stages.make({name: {} for name in names}, "fit")
        yield run, stages


def _spans(evaluator: Evaluator, population: Population, pooled: Fit) -> dict[str, float]:
    """The width of the middle 95% of a forecast's draws, over that of the interval."""
    fit, candidates = population.fit, Draws.within_intervals(population, SPARE * DRAWS, 1)
    drawn, found = evaluator.solve(candidates.plausible(pooled, DRAWS)).means, {}
    for axis, column in zip(fit.axes, drawn.T, strict=True):
        if (it := fit.estimates[axis.name]).status == "determined":
            ends = np.quantile(column, [0.025, 0.975])
            found[axis.name] = np.ptp(ends) / (
                axis.coordinate(it.upper) - axis.coordinate(it.lower)
            )
    return found


def _differing(design: Design, rng: np.random.Generator) -> Design:
    """A sample of one population, on one landscape."""
    return replace(
        design, truth=tuple(varied(TRUTH, rng) for _ in range(design.animals)), landscape=0
    )


def fit_many() -> dict[str, Any]:
    """The truth of the animals that differ. A random coefficient's is its population's mean."""
    rng = np.random.default_rng([zlib.crc32(MANY.encode()), 0, 1])
    model = {"memories": ["reference", "working"], "burn_in": "13d"}
    design = _differing(replace(RELEASE, animals=POPULATION, fixes=400, model=model), rng)
    with tempfile.TemporaryDirectory() as folder:
        path = write_synthetic(Path(folder), design, int(rng.integers(2**32)))
        with opened(path) as (run, stages):  # the stages of a fit would spend long on intervals
            space, animals = spaces_of(run.study)[FULL], len(run.study.tracks)
            first = first_effects(space, run.study.model.random, {})
            search = alternate(
                first, space.point(TRUTH.values()), animals, MAX_ROUNDS, lambda *_: None
            )
            found, settled = stages.evaluator().solve(search)
    assert settled
    means = {name: TRUTH.values()[name] * math.exp(SPREAD**2 / 2) for name in first.names}
    estimates = space.parameters(found.x).values()
    return {"scenario": MANY, "seed": 0, "estimates": estimates, "truth": estimates | means}


def run_scenario(job: tuple[str, int]) -> dict[str, Any]:
    (name, number), started = job, time.process_time()
    scenario = SCENARIOS[name]
    seed = [zlib.crc32((scenario.data or name).encode()), number]
    design, rng = scenario.design, np.random.default_rng([*seed, 1])
    if scenario.differ:
        design = _differing(design, rng)
    if scenario.spreads:
        members = (
            member(TRUTH, scenario.spreads, rng, scenario.skewed) for _ in range(design.animals)
        )
        design = replace(design, truth=tuple(members))
    with tempfile.TemporaryDirectory() as folder:
        own_seed = int(rng.integers(2**32))
        if scenario.options:
            path = write_seasonal(Path(folder), design, scenario.options, own_seed)
        else:
            path = write_synthetic(Path(folder), design, own_seed)
        if scenario.sexes:
            _give_sexes(path, design.animals)
        _miss_fixes(path.with_name("tracks.csv"), scenario, rng)
        with fitted(path, groups.MEMORY_TEST, groups.RECENCY) as (run, stages):
            result = result_of(run)
            assert result is not None and result.memory is not None
            population, fit = result.population, result.fit
            contrasts = {
                n: it.value for n, it in result.derived.items() if n.startswith(DIFFERENCE)
            }
            estimates = {**result.estimates, **contrasts}
            stays = [
                (np.diff(t.rows) | np.diff(t.cols))[t.scored[:-1]] == 0 for t in run.study.tracks
            ]
            has_spans = name.endswith("differ") and fit.converged
            return {
                "scenario": name,
                "seed": number,
                "converged": fit.converged,
                "parameters": {name: it.to_json() for name, it in estimates.items()},
                "uncorrected": fit.uncorrected,
                "supported": result.memory.supported,
                "site_fidelity": result.memory.site_fidelity.supported,
                "stays": float(np.concatenate(stays).mean()),
                "spans": _spans(stages.evaluator(), population, result.pooled) if has_spans else {},
                "seconds": time.process_time() - started,
            }
