"""Is the posterior right? Simulation-based calibration (Talts et al. 2018), and plain MCMC."""

import math
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import kstest

from rovedist.errors import RovedistError
from rovedist.model.parameters import Parameters, ordered_pairs
from rovedist.results.posterior import Posterior, posterior_of
from rovedist.simulation.synthetic import Design, write_synthetic
from rovedist.stages.complete import Stages
from rovedist.store.groups import POSTERIOR
from rovedist.store.run import Run
from rovedist.study.likelihood import likelihood_of
from scripts.verification.scenarios import RELEASE, fitted, member
from scripts.verification.tables import Refits, markdown

SMALL = replace(
    RELEASE,
    animals=2,
    fixes=300,
    blocks=1,
    max_step=600.0,
    max_learning_distance=150.0,
    model={"burn_in": "0d"},
)
PRIORS = {
    "step_rate": (0.003, 0.01),
    "step_shape": (0.8, 1.4),
    "baseline": (0.001, 0.02),
    "reference_learning": (0.02, 0.4),
    "reference_decay": (0.005, 0.08),
    "reference_falloff": (0.02, 0.06),
    "working_learning": (0.01, 0.2),
    "working_decay": (0.2, 1.0),
    "working_falloff": (0.03, 0.15),
    "habitat.slope": (-0.5, 0.5),
    "habitat.slope^2": (-0.4, 0.1),
    "habitat.forest": (-1.0, 1.0),
}
SPREAD_PRIORS = {"spread.step_rate": (0.0, 0.6), "spread.reference_falloff": (0.0, 0.4)}
CALIBRATIONS = {"calibration": {}, "calibration-random": SPREAD_PRIORS}
MCMC = "mcmc"
DRAWS, LEVEL, MOST_REFUSED = 150, 0.01, 0.1
CHAIN, WARM_UP, BATCHES, MOST_ERRORS = 200_000, 20_000, 40, 4.0
QUANTILES = (0.05, 0.5, 0.95)


@contextmanager
def _fitted(design: Design, seed: int) -> Iterator[tuple[Run, Stages]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        fitted(write_synthetic(Path(folder), design, seed)) as opened,
    ):
        yield opened


def _sampled(
    run: Run, stages: Stages, priors: Mapping[str, Any], draws: int, seed: int
) -> Posterior:
    stages.make({POSTERIOR: {"draws": draws, "seed": seed, "priors": priors}}, "sample")
    found = posterior_of(run)
    assert found is not None
    return found


def _from_prior(
    priors: Mapping[str, tuple[float, float]], fixes: int, rng: np.random.Generator
) -> dict[str, float]:
    """As docs/populations.md states it, and without the sampler's code."""

    def draw(name: str, lower: float, upper: float) -> float:
        if name.startswith("spread."):
            return abs(rng.normal(0, upper / 1.96))
        if name.startswith("habitat."):
            return rng.normal((lower + upper) / 2, (upper - lower) / 3.92)
        shift = 0.1 / fixes * name.endswith("decay")
        lower, upper = math.log(lower + shift), math.log(upper + shift)
        return math.exp(rng.normal((lower + upper) / 2, (upper - lower) / 3.92)) - shift

    while True:
        values = {name: draw(name, *limits) for name, limits in priors.items()}
        shares = [it for name, it in values.items() if name.endswith(("learning", "decay"))]
        if 0 <= min(shares) <= max(shares) <= 1 and all(
            values[a] <= values[b] for a, b in ordered_pairs(values)
        ):
            return values


def calibrate(job: tuple[str, int]) -> dict[str, Any]:
    """Where in its posterior each true value lies, which was drawn from the prior."""
    (name, number), started = job, time.process_time()
    rng, priors = (
        np.random.default_rng([zlib.crc32(name.encode()), number]),
        PRIORS | CALIBRATIONS[name],
    )
    design = SMALL
    if CALIBRATIONS[name]:
        design = replace(
            SMALL, animals=5, fixes=150, model=SMALL.model | {"memories": ["reference"]}
        )
        priors = {it: limits for it, limits in priors.items() if not it.startswith("working")}
    truth = _from_prior(priors, design.fixes, rng)
    spreads = {it.removeprefix("spread."): truth[it] for it in CALIBRATIONS[name]}
    mean = Parameters.from_values({it: truth[it] for it in PRIORS if it in truth}, "saturating")
    animals = tuple(member(mean, spreads, rng) for _ in range(design.animals))
    design = replace(design, truth=animals, model=design.model | {"random": [*spreads]})
    with _fitted(design, int(rng.integers(2**32))) as (run, stages):
        try:
            found = _sampled(run, stages, priors, DRAWS, number)
        except RovedistError as error:
            return {"scenario": name, "seed": number, "refused": str(error)}
    below = (found.values < [truth[it] for it in found.names]).sum(axis=0)
    ranks = (below + rng.random(len(below))) / (DRAWS + 1)
    return {
        "scenario": name,
        "seed": number,
        "ranks": dict(zip(found.names, ranks.tolist(), strict=True)),
        "proposed": found.proposed,
        "seconds": time.process_time() - started,
    }


def calibration_table(studies: Refits) -> tuple[str, bool]:
    """The ranks must be uniform, by Kolmogorov and Smirnov's test with Bonferroni's correction."""
    sampled, rows, least = [it["ranks"] for it in studies if "ranks" in it], [], 1.0
    for name in sampled[0]:
        ranks = np.array([it[name] for it in sampled])
        p = kstest(ranks, "uniform").pvalue
        least = min(least, p)
        rows.append([f"`{name}`", f"{np.mean(np.abs(ranks - 0.5) < 0.45):.0%}", f"{p:.3f}"])
    table = markdown(["Parameter", "In the middle 90%", "p of uniform ranks"], rows)
    passed = least > LEVEL / len(rows) and len(sampled) >= (1 - MOST_REFUSED) * len(studies)
    return f"{len(sampled)} of {len(studies)} sampled.\n\n{table}", passed


def _metropolis(run: Run, rng: np.random.Generator) -> np.ndarray:
    """A random walk from the optimum under the default priors. It adapts only while it warms up."""
    fit, likelihood = run.finished_fit(), likelihood_of(run.study)
    space, animals = fit.space, range(len(likelihood.tracks))
    usual = np.array([axis.coordinate(axis.start) for axis in space.axes])

    def density(x: np.ndarray) -> float:
        if (space.project(x) != x).any():
            return -math.inf
        at = likelihood.at(space.parameters(x), 1e-3)
        return sum(at.animal(it).steps.sum() for it in animals) - ((x - usual) ** 2).sum() / 12.5

    x, root = space.point(fit.values), 0.03 * np.eye(fit.df)
    here, chain = density(x), np.empty((WARM_UP + CHAIN, fit.df))
    for step in range(len(chain)):
        if 1000 <= step <= WARM_UP and step % 500 == 0:
            covariance = np.cov(chain[step // 4 : step].T) + 1e-6 * np.eye(fit.df)
            root = np.linalg.cholesky(covariance * 2 / fit.df)
        trial = x + root @ rng.normal(size=fit.df) * rng.choice([0.3, 1.0, 1.5])
        if (there := density(trial)) - here > math.log(rng.random()):
            x, here = trial, there
        chain[step] = x
    return chain[WARM_UP:]


def against_mcmc(job: tuple[str, int]) -> dict[str, Any]:
    """The chain's share below each of the sample's quantiles, and the error of the difference."""
    with _fitted(SMALL, job[1]) as (run, stages):
        found = _sampled(run, stages, {}, 2000, job[1])
        chain = _metropolis(run, np.random.default_rng(job[1]))
        axes, shares = run.finished_fit().axes, {}
    for axis, drawn, walked in zip(axes, found.values.T, chain.T, strict=True):
        cuts = [axis.coordinate(it) for it in np.quantile(drawn, QUANTILES)]
        batches = (walked.reshape(BATCHES, -1, 1) < cuts).mean(axis=1)
        variances = batches.var(axis=0, ddof=1) / BATCHES
        variances += np.multiply(QUANTILES, np.subtract(1, QUANTILES)) / found.ess
        shares[axis.name] = [batches.mean(axis=0).tolist(), np.sqrt(variances).tolist()]
    return {"scenario": MCMC, "seed": job[1], "shares": shares, "proposed": found.proposed}


def mcmc_table(study: Mapping[str, Any]) -> tuple[str, bool]:
    shares, errors = np.array([*study["shares"].values()]).swapaxes(0, 1)
    rows = [[f"`{name}`", *map("{:.1%}".format, own[0])] for name, own in study["shares"].items()]
    table = markdown(["Parameter", *(f"Chain below the {it:.0%} point" for it in QUANTILES)], rows)
    worst = float((np.abs(shares - QUANTILES) / errors).max())
    return f"{table}\n\nThe largest difference is {worst:.1f} standard errors.", worst < MOST_ERRORS
