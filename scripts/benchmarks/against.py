"""The checkout against another commit. They take turns, so that both meet the same machine."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from rovedist.simulation.synthetic import Design, write_synthetic
from scripts.benchmarks.installed import Installed
from scripts.benchmarks.measures import row
from scripts.benchmarks.options import FITTED, VALUES, with_options
from scripts.benchmarks.speed import judged, with_random_parameters
from scripts.benchmarks.subject import Subject

BASELINE = "06c19f9"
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

    def fitted(self, installed: Installed, study: Path | None = None) -> Path:
        """A copy of its run of a study, which by default is the subject."""
        study = study or self.subject.study
        if (installed, study) not in self.fits:
            self.fit(installed, study)
        return shutil.copytree(self.fits[installed, study][0], self.new_folder() / "run")

    def with_options(self, chosen: list[str]) -> tuple[Path, Path]:
        """The files of the subject with these options, and of its parameters."""
        return with_options(self.subject, self.folder / "options", chosen)

    def cases(self, *names: str) -> list[Path]:
        return [it for it in self.subject.cases if it.stem in names or not self.subject.is_deer]

    def ratio(
        self,
        what: str,
        measure: Callable[[Installed], float],
        rounds: int,
        least: float | None = None,
    ) -> None:
        both = [
            partial(without_compiling, it, partial(measure, it))
            for it in (self.checkout, self.other)
        ]
        own, other = medians(both, rounds)
        figure = f"{_text(own)} against {_text(other)}, {other / own:.2f} times"
        if least and self.commit.startswith(BASELINE):
            judged(self.subject, what, figure, f"at least {least:g}", other / own >= least)
        else:
            row(what, figure)


def _warm(
    bench: Bench, what: str, kind: str, files: tuple[Path, Path], rounds: int, least: float | None
) -> None:
    """`files` are a study and its parameters, and `kind` is as for warm.py."""

    def seconds(installed: Installed) -> float:
        return float(installed.python(Path(__file__).with_name("warm.py"), kind, *files).printed)

    bench.ratio(what, seconds, rounds, least)


def evaluation(bench: Bench, rounds: int = 3) -> None:
    for case in bench.cases("published", "preprint", "wide-and-slow"):
        files, least = (bench.subject.study, case), None if case.stem == "wide-and-slow" else 1.25
        _warm(bench, f"One evaluation, {case.stem}", "value", files, rounds, least)


def gradient(bench: Bench, rounds: int = 3) -> None:
    for case in bench.cases("published", "preprint"):
        what = f"A value with its gradient, {case.stem}"
        _warm(bench, what, "gradient", (bench.subject.study, case), rounds, 1.5)


def _with_options(bench: Bench, rounds: int = 1, *, chosen: list[str], least: float) -> None:
    what = f"One evaluation with {'all options' if chosen[1:] else chosen[0]}"
    _warm(bench, what, "value", bench.with_options(chosen), rounds, least)


def simulated_steps(bench: Bench, rounds: int = 3) -> None:
    files = bench.subject.study, bench.cases("published")[0]
    _warm(bench, "Simulated steps on one core", "simulation", files, rounds, 2)


def _fit(bench: Bench, what: str, study: Path, rounds: int, least: float | None) -> None:
    bench.ratio(what, lambda installed: bench.fit(installed, study), rounds, least)
    own, other = (bench.fits[it, study][1]["loglik"] for it in (bench.checkout, bench.other))
    row("  its log-likelihood", f"{own:.2f} against {other:.2f}")


def fit(bench: Bench, rounds: int = 3) -> None:
    _fit(bench, "fit, two workers", bench.subject.study, rounds, None)


def fit_options(bench: Bench, rounds: int = 1) -> None:
    study, _ = bench.with_options(FITTED)
    for installed in (bench.checkout, bench.other):  # compiling would have it taken again
        bench.fitted(installed)
        installed.python(
            Path(__file__).with_name("warm.py"), "gradient", *bench.with_options(FITTED)
        )
    _fit(bench, "fit with dated maps, night, sex and turning", study, rounds, 4)


def fit_random(bench: Bench, rounds: int = 1) -> None:
    study = with_random_parameters(bench.subject, bench.new_folder())
    for installed in (bench.checkout, bench.other):
        bench.fitted(installed)
    _fit(bench, "fit with three random parameters", study, rounds, 3)


def _validate(bench: Bench, what: str, study: Path, rounds: int) -> None:
    def seconds(installed: Installed) -> float:
        return installed.rovedist("validate", bench.fitted(installed, study), *WORKERS).seconds

    for installed in (bench.checkout, bench.other):
        bench.fitted(installed, study)
    bench.ratio(what, seconds, rounds, 5)


def validate(bench: Bench, rounds: int = 1) -> None:
    _validate(bench, "validate, two workers", bench.subject.study, rounds)


def validate_options(bench: Bench, rounds: int = 1) -> None:
    _validate(bench, "validate with those options", bench.with_options(FITTED)[0], rounds)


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
    **{
        it: partial(_with_options, chosen=[it], least=5) for it in ("turning", "dated", "covariate")
    },
    "all-options": partial(_with_options, chosen=list(VALUES), least=4),
    **{
        part.__name__.replace("_", "-"): part
        for part in (
            *(evaluation, gradient, simulated_steps, fit, fit_options, fit_random, validate),
            *(validate_options, compare, simulate, first_fit, start_up, awkward),
        )
    },
}
