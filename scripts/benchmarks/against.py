"""The checkout against another commit. They take turns, so that both meet the same machine."""

import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import Parameters
from rovedist.simulation.synthetic import Design, write_synthetic
from rovedist.study.likelihood import likelihood_of
from rovedist.study.load import load_study
from rovedist.study.params import read_params
from scripts.benchmarks.installed import Installed
from scripts.benchmarks.measures import row
from scripts.benchmarks.speed import judged
from scripts.benchmarks.subject import Subject

BASELINE = "63e8618"
"""The commit against which the deer have targets for the ratios."""
WORKERS = "--workers", 2
Measure = Callable[[], float]


def medians(measures: Sequence[Measure], rounds: int) -> list[float]:
    """Each round takes every measure once, in the reverse order of the round before."""
    seconds: list[list[float]] = [[] for _ in measures]
    for number in range(rounds):
        for measure, own in [*zip(measures, seconds, strict=True)][:: -1 if number % 2 else 1]:
            own.append(measure())
    return [median(own) for own in seconds]


def without_compiling(installed: Installed, measure: Measure) -> float:
    """A measure during which a kernel was compiled is taken again."""
    before, seconds = set(installed.kernels.rglob("*")), measure()
    return seconds if set(installed.kernels.rglob("*")) == before else measure()


def _text(seconds: float) -> str:
    return f"{1000 * seconds:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"


@dataclass
class Bench:
    """`fits` has each one's latest run of a study, and what the fit printed."""

    subject: Subject
    checkout: Installed
    other: Installed
    commit: str
    folder: Path
    fits: dict[tuple[Installed, Path], tuple[Path, dict[str, Any]]] = field(default_factory=dict)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def fit(self, installed: Installed, study: Path) -> float:
        out = self.new_folder()
        seconds, printed = installed.rovedist("fit", study, "--out", out, *WORKERS, "--json")
        self.fits[installed, study] = out, json.loads(printed)
        return seconds

    def fitted(self, installed: Installed) -> Path:
        """A copy of its run of the subject."""
        if (installed, self.subject.study) not in self.fits:
            self.fit(installed, self.subject.study)
        run, _ = self.fits[installed, self.subject.study]
        return shutil.copytree(run, self.new_folder() / "run")

    def cases(self, *names: str) -> list[Path]:
        return [it for it in self.subject.cases if it.stem in names or not self.subject.is_deer]

    def ratio(
        self, what: str, measure: Callable[[Installed], float], rounds: int, least: float = 2
    ) -> None:
        both = [
            partial(without_compiling, it, partial(measure, it))
            for it in (self.checkout, self.other)
        ]
        own, other = medians(both, rounds)
        figure = f"{_text(own)} against {_text(other)}, {other / own:.2f} times"
        if self.commit.startswith(BASELINE):
            judged(self.subject, what, figure, f"at least {least:g}", other / own >= least)
        else:
            row(what, figure)


def evaluation(bench: Bench, rounds: int = 3) -> None:
    def seconds(case: Path, installed: Installed) -> float:
        done = installed.rovedist("loglik", bench.subject.study, case, "--repeat", 9, "--json")
        return json.loads(done.printed)["seconds"]

    for case in bench.cases("published", "preprint", "wide-and-slow"):
        least = 3 if case.stem == "wide-and-slow" else 2
        bench.ratio(f"One evaluation, {case.stem}", partial(seconds, case), rounds, least)


def _evaluate(likelihood: Likelihood, parameters: Parameters, gradient: bool) -> float:
    start = time.perf_counter()
    evaluated = likelihood.at(parameters, gradient=gradient)
    for animal in range(len(likelihood.tracks)):
        evaluated.animal(animal)
    return time.perf_counter() - start


def gradient(bench: Bench, rounds: int = 11) -> None:
    """Of the checkout alone."""
    study = load_study(bench.subject.study)
    likelihood = likelihood_of(study)
    for case in bench.cases("published", "preprint"):
        pair = [
            partial(_evaluate, likelihood, read_params(case, study), it) for it in (False, True)
        ]
        medians(pair, 1)  # compiles and reads
        value, both = medians(pair, rounds)
        figure = f"{_text(both)}, {both / value:.2f} values"
        what = f"A value with its gradient, {case.stem}"
        judged(bench.subject, what, figure, "at most 2.5", both / value <= 2.5)


def fit(bench: Bench, rounds: int = 3) -> None:
    study = bench.subject.study
    bench.ratio("fit, two workers", lambda installed: bench.fit(installed, study), rounds)
    own, other = (bench.fits[it, study][1]["loglik"] for it in (bench.checkout, bench.other))
    row("  its log-likelihood", f"{own:.2f} against {other:.2f}")


def compare(bench: Bench, rounds: int = 1) -> None:
    def seconds(installed: Installed) -> float:
        run = bench.fitted(installed)
        return installed.rovedist("compare", bench.subject.study, "--out", run, *WORKERS).seconds

    for installed in (bench.checkout, bench.other):
        bench.fitted(installed)  # or its compiling would have the comparison taken again
    bench.ratio("compare after the fit, two workers", seconds, rounds)


def simulate(bench: Bench, rounds: int = 3) -> None:
    def seconds(installed: Installed) -> float:
        return installed.rovedist("simulate", bench.fitted(installed), *WORKERS).seconds

    bench.ratio("simulate with its files, two workers", seconds, rounds)


def first_fit(bench: Bench, rounds: int = 1) -> None:
    def seconds(installed: Installed) -> float:
        out, empty = bench.new_folder(), bench.new_folder()
        return installed.rovedist("fit", "--example", "--out", out, *WORKERS, kernels=empty).seconds

    bench.ratio("The first fit --example, with compilation", seconds, rounds)


def start_up(bench: Bench, rounds: int = 11) -> None:
    """Of the checkout alone. The bad study file is the subject's, with one key misspelt."""
    bad, program = bench.new_folder() / "study.toml", bench.checkout.rovedist
    bad.write_text(bench.subject.study.read_text().replace("\ninterval =", "\nintervall ="))
    commands = {
        "--help": partial(program, "--help"),
        "status": partial(program, "status", bench.fitted(bench.checkout)),
        "A bad study file's error": partial(program, "fit", bad, "--out", bad.parent, status=2),
    }
    for what, command in commands.items():
        seconds = median(command().seconds for _ in range(rounds))
        share = seconds / bench.subject.yardstick
        figure = f"{_text(seconds)}, {share:.3f} yardsticks"
        judged(bench.subject, what, figure, "under 0.1", share < 0.1)


def _memoryless(bench: Bench) -> dict[str, Path]:
    """A study of each kind that the reference data's program lists in its usage."""
    program = Path(os.environ["ROVEDIST_REFERENCE_DATA"]).resolve() / "memoryless.py"
    usage, studies = bench.checkout.python(program, "--help").printed, {}
    for kind in re.findall(r"\{(.*?)\}", usage)[0].split(","):
        folder = bench.new_folder()
        bench.checkout.python(program, kind, folder, "--animals", 5, "--fixes", 600)
        studies[f"3,000 memoryless steps, {kind}"] = folder / "study.toml"
    return studies


def awkward(bench: Bench, rounds: int = 1) -> None:
    """Small studies against the subject, all by the checkout."""
    studies = _memoryless(bench) if bench.subject.is_deer else {}
    many = Design(animals=200, fixes=30)
    studies["200 animals of 30 fixes"] = write_synthetic(bench.new_folder(), many, seed=1)
    fits = [
        partial(without_compiling, bench.checkout, partial(bench.fit, bench.checkout, study))
        for study in (bench.subject.study, *studies.values())
    ]
    whole, *others = medians(fits, rounds)
    for (name, study), seconds in zip(studies.items(), others, strict=True):
        converged = bench.fits[bench.checkout, study][1]["converged"]
        what = f"fit, {name}" + " (NOT converged)" * (not converged)
        figure = f"{_text(seconds)}, {seconds / whole:.2f} of the subject's {_text(whole)}"
        judged(bench.subject, what, figure, "at most 1", seconds <= whole)


PARTS: dict[str, Callable[..., None]] = {
    part.__name__.replace("_", "-"): part
    for part in (evaluation, gradient, fit, compare, simulate, first_fit, start_up, awkward)
}
