"""A paragraph for the methods section of a paper."""

from collections.abc import Iterator

import numpy as np

from rovedist.durations import format_duration
from rovedist.fitting.burn_in import HALF_LIVES, MOST
from rovedist.inference import lasting
from rovedist.inference.between_animals import FEWEST
from rovedist.memory_test import LEVEL
from rovedist.model.grid import DAY
from rovedist.model.parameters import LASTING
from rovedist.report.text import counted
from rovedist.results.contents import Contents
from rovedist.results.estimates import Result
from rovedist.results.responses import in_own_units, log_offset, responding_bands
from rovedist.results.verdict import burn_in_text
from rovedist.study.calendar import DAILY_WAVES, TWILIGHT_DEGREES
from rovedist.study.models import chooses_memories
from rovedist.study.projection import crs_name
from rovedist.study.study import Study
from rovedist.study.wanted_terms import NIGHT, TWILIGHT, whole_term


def _data(study: Study) -> Iterator[str]:
    tracks, summary = study.tracks, study.data_summary
    times = [t.times[t.observed][[0, -1]] for t in tracks if t.times is not None]
    days = np.array(times, "datetime64[D]")
    dates = f" from {days.min()} to {days.max()} (UTC)" if times else ""
    yield (
        f"We used {summary['fixes']:,} fixes of {counted(len(tracks), 'animal')}"
        f"{dates}, on a schedule of one every {format_duration(study.interval)}."
    )
    spans = [np.diff(np.ravel(t.bursts(study.interval)))[1::2] for t in tracks]
    gaps = np.concatenate(spans) * study.interval / DAY
    rate = f"The fix rate was {study.fix_rate:.1%}"
    if len(gaps):
        yield f"{rate}, outside {counted(len(gaps), 'long gap')} of up to {gaps.max():.0f} days."
    else:
        longest = max(np.diff(np.flatnonzero(t.observed)).max() for t in tracks) * study.interval
        yield f"{rate}, and the longest time between fixes was {longest / DAY:.2g} days."
    reasons = ", ".join(f"{n:,} ({why.replace('_', ' ')})" for why, n in summary["dropped"].items())
    yield f"Of {summary['rows']:,} rows we left out {reasons or 'none'}."
    system = crs_name(study.grid.crs) if study.grid.crs else "plain metres"
    yield f"Fixes were placed on cells of {study.grid.cell:g} m in {system}."


def _habitat(study: Study) -> Iterator[str]:
    if not study.terms:
        yield "It had no habitat terms."
        return
    terms = dict.fromkeys(whole_term(term.name) for term in study.terms)
    yield f"The habitat terms were {', '.join(terms)}."
    bands = [study.bands[index] for index in responding_bands(study)]
    for index, band in zip(responding_bands(study), bands, strict=True):
        if (offset := log_offset(study, index)) is not None:
            added = f", after adding {offset:g}" if offset else ""
            yield f"We took the natural logarithm of {band.layer}{added}."
    for index, knots in {study.own_band(i): it.knots for i, it in enumerate(study.bands)}.items():
        if knots:
            layer = study.bands[index]
            own = in_own_units(study, index, layer.transformed(np.array(knots)))
            yield (
                f"s({layer.name}) was an unpenalised natural cubic spline with {len(knots) - 1} "
                "degrees of freedom, and knots at quantiles of the land near the tracks "
                f"({', '.join(f'{it:.4g}' for it in own)})."
            )
    scaled = [
        f"{b.name} (mean {b.center:.4g}, SD {b.scale:.4g})"
        for b in bands
        if (b.center, b.scale) != (0, 1)
    ]
    if scaled:
        yield f"We standardized {', '.join(scaled)}, over the land near the tracks."
    else:
        yield "The layers were not standardized."
    kind = "average habitat" if study.model.edge == "open" else "a barrier"
    yield f"Land without data was taken as {kind}."


def _options(study: Study) -> Iterator[str]:
    spec = study.model
    if dated := ", ".join(dict.fromkeys(study.bands[band].layer for band in spec.dated)):
        yield (
            f"For {dated}, each step used the map nearest in date, with gaps filled from the "
            "nearest date."
        )
    if hours := {it: None for name, (_, it) in DAILY_WAVES.items() if name in study.covariates}:
        yield (
            "Terms with daily were crossed with the sine and cosine of local solar time at each "
            f"step's end, with a period of {' and of '.join(map(str, hours))} hours."
        )
    for name, (center, scale) in study.covariates.items():
        if name in DAILY_WAVES:
            continue
        scaled = ""
        if (center, scale) != (0, 1):
            scaled = f", standardized (mean {center:.4g}, SD {scale:.4g})"
        yield f"The covariate {name} was taken at each step's end{scaled}."
    for factor in spec.observed_factors:
        if factor.name == NIGHT:
            yield "A step was at night if it ended with the sun's centre below the horizon."
        elif period := study.periods.get(factor.name):
            yield (
                f"The period {factor.name} ran from {period.first} to {period.last} (month-day, "
                f"{period.zone})."
            )
        elif factor.name == TWILIGHT:
            yield (
                "A step was in twilight if it ended with the sun's centre within "
                f"{TWILIGHT_DEGREES:g}° of the horizon."
            )
        if factor.parameters:
            yield f"We estimated {', '.join(factor.parameters)} for each level of {factor.name}."
    if spec.turning:
        yield "Persistence of direction was a coefficient of the cosine of the turning angle."
    if spec.two_states:
        persistence = ", persistence" if spec.turning else ""
        yield (
            "Animals switched between two hidden states by a Markov chain. The states differed in "
            f"step lengths{persistence} and baseline, and shared memory and "
            "habitat terms."
        )


def _model(study: Study) -> Iterator[str]:
    spec = study.model
    if spec.memories:
        listed = " and ".join(filter(None, [", ".join(spec.memories[:-1]), spec.memories[-1]]))
        yield (
            f"The model had {listed} memory with {spec.learning} learning "
            f"within {spec.max_learning_distance:,g} m of a fix."
        )
        if LASTING in spec.memories:
            yield (
                "Lasting memory is an addition to that model which never fades. It stands for "
                "places that attract for good, whether remembered or unmapped habitat."
            )
        if chooses_memories(study):
            yield (
                "A memory that never fades was to be included if its likelihood ratio, divided by "
                "its design effect between animals, was significant "
                f"(Student's t, one-sided, at {lasting.LEVEL:g})."
            )
        if any(track.burn_in for track in study.tracks):
            how = f"{HALF_LIVES:g} half-lives, also after long gaps, up to {MOST:.0%} of the steps"
            rule = f" ({how})" if spec.choose_burn_in else ""
            length = burn_in_text(study)
            yield f"The first {length} of each track built memory and were not scored{rule}."
        else:
            yield "Memory was empty at each animal's first fix."
    else:
        yield "The model had no memory."
    yield from _habitat(study)
    yield from _options(study)
    yield f"Steps could be up to {spec.max_step:,g} m long."
    for name, value in spec.fixed.items():
        yield f"{name} was fixed at {f'{value:g}'.replace('inf', 'infinity')}."
    for name, (low, high) in spec.bounds.items():
        yield f"{name} was kept between {low:g} and {high:g}."


def _inference(result: Result) -> Iterator[str]:
    if result.population.spreads:
        yield (
            f"From there we let {', '.join(result.population.spreads)} vary between animals, as "
            "independent normal random effects on the scales of the search. We maximised the "
            "marginal likelihood by Laplace's approximation, with the spreads by REML. The "
            "limits by steps are those of the pooled fit."
        )
    yield (
        "The 95% intervals are from the normal approximation at the optimum or, where the table "
        "says so, from the profile likelihood."
    )
    if result.fit.between and result.fit.between.animals >= FEWEST:
        yield (
            "They were widened to the cluster-robust (CR3) standard errors between animals, with "
            "Student's t."
        )
    else:
        yield "They treat steps as independent, and describe only the tracked animals."
    if result.fit.uncorrected:
        yield "Estimates and intervals were corrected for missed fixes by a parametric bootstrap."
    if test := result.memory:
        yield (
            "Site fidelity was tested by a conditional logit of each step against rotations of "
            "itself, allowing for habitat, turning, rests and a pull to a centre "
            f"(z = {test.site_fidelity.z:.1f}, {test.site_fidelity.steps:,} steps, one-sided)."
        )
        if test.recency:
            yield (
                "Memory was taken as supported only if, given how often each place had been "
                "visited, recent visits also counted for more than old ones "
                f"(z = {test.recency.z:.1f}), with p < {LEVEL:g} in both tests."
            )


def methods(contents: Contents) -> str:
    """The methods paragraph: the data, the model, and the analyses that the run has."""
    run, study, simulation = contents.run, contents.run.study, contents.simulation
    lines = [
        *_data(study),
        f"We {'fitted' if contents.result else 'are fitting'} the movement model of Ranc, Cagnacci "
        f"and Moorcroft (2022) to {study.n_steps:,} steps, using rovedist "
        f"{run.provenance['versions']['rovedist']}.",
        *_model(study),
        f"The likelihood was maximised by a swarm of {study.optimiser.particles} particles over "
        f"{study.optimiser.generations} generations (seed {run.seed}) and then locally.",
        *(_inference(contents.result) if contents.result else []),
    ]
    if posterior := contents.posterior:
        lines.append(
            f"We drew {len(posterior.values):,} points from the posterior by adaptive importance "
            f"sampling (seed {posterior.seed}, effective sample size {posterior.ess:,.0f}), with "
            "normal priors on the scales of the search."
        )
    if simulation:
        lines.append(
            f"We simulated {simulation.runs} tracks per animal and model (seed {simulation.seed}), "
            "and compared them with the data at the times of the observed fixes."
        )
    return " ".join(lines)
