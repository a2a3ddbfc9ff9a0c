"""One evaluation, and whole commands, against the yardstick."""

from pathlib import Path

import tomli_w

from rovedist.api import Compute, fit, simulate
from rovedist.cluster.start import Workers
from rovedist.progress import Progress
from rovedist.stages.complete import Stages
from rovedist.store.groups import RELEASES
from rovedist.store.opening import open_for_writing
from rovedist.store.run import Run
from rovedist.tomlfile import read_toml
from scripts.benchmarks.measures import Measured, Stopwatch, rovedist, row
from scripts.benchmarks.subject import Subject


def judged(subject: Subject, what: str, figure: str, target: str, met: bool) -> None:
    row(what, figure, *((target, met) if subject.is_deer else ()))  # type: ignore[arg-type]


def timed(subject: Subject, what: str, seconds: float, most: float | None = None) -> None:
    ratio = seconds / subject.yardstick
    figure = f"{seconds:.1f} s, {ratio:.3g} yardsticks"
    if most is None:
        row(what, figure)
    else:
        judged(subject, what, figure, f"at most {most:g}", ratio <= most)


def evaluation(subject: Subject, folder: Path) -> None:
    for case in subject.cases:
        seconds = rovedist("loglik", subject.study, case, "--repeat", 11).printed["seconds"]
        ratio, least = (
            subject.yardstick / seconds,
            100 if case.stem in ("published", "preprint") else 8,
        )
        figure = f"{1000 * seconds:.0f} ms, {ratio:.0f} times faster"
        judged(subject, f"One evaluation, {case.stem}", figure, f"at least {least}", ratio >= least)


def hindcast_releases(folder: Path) -> None:
    """Give a run the hindcast that its forecasts of releases would otherwise make first."""
    with (
        open_for_writing(folder) as run,
        Workers(Compute(workers=2), run.folder, Progress().say) as workers,
    ):
        Stages(run, workers, Progress()).make({RELEASES: {}}, "hindcast")


def _forecast(run: Path, out: Path) -> Measured:
    """From the first fixes of three of the animals."""
    study, lines = Run(run).study, ["site,x,y"]
    for track in study.tracks[:: max(len(study.tracks) // 3, 1)][:3]:
        x, y = study.grid.centres(track.rows[track.observed][0], track.cols[track.observed][0])
        lines.append(f"site-{len(lines)},{x},{y}")
    sites = out.with_suffix(".csv")
    sites.write_text("\n".join(lines))
    return rovedist("forecast", run, "--sites", sites, "--days", 365, "--out", out, "--workers", 2)


def _search_seconds(subject: Subject, folder: Path, workers: int) -> float:
    out, watch = folder / f"search-{workers}", Stopwatch()
    fit(subject.study, out, compute=Compute(workers=workers), progress=watch)
    return watch.seconds


def with_random_parameters(subject: Subject, folder: Path) -> Path:
    """Write the subject's study with three parameters that vary between animals."""
    keys = read_toml(subject.study)
    keys["tracks"]["files"] = [str(subject.study.parent / it) for it in keys["tracks"]["files"]]
    keys["layers"] = {name: str(subject.study.parent / it) for name, it in keys["layers"].items()}
    keys["model"]["random"] = ["step_rate", "reference_decay", "reference_falloff"]
    (folder / "random.toml").write_text(tomli_w.dumps(keys))
    return folder / "random.toml"


def populations(subject: Subject, folder: Path) -> None:
    rovedist("fit", "--example", "--out", folder / "warm")  # compiles the kernels
    studies = {"pooled": subject.study, "random": with_random_parameters(subject, folder)}
    for name, study in studies.items():
        fitted = rovedist("fit", study, "--out", folder / name, "--workers", 2)
        if name == "random":
            timed(subject, "fit, three random parameters, two workers", fitted.seconds, 40)
        sampled = rovedist("sample", folder / name, "--workers", 2)
        timed(subject, f"sample, {name}, two workers", sampled.seconds, 60)
        row("  effective sample, and points", "{ess:.0f}, {proposed}".format(**sampled.printed))


def commands(subject: Subject, folder: Path) -> None:
    rovedist("fit", "--example", "--out", folder / "warm")  # compiles the kernels
    run = folder / "two"
    two = rovedist("fit", subject.study, "--out", run, "--workers", 2)
    timed(subject, "fit, two workers", two.seconds, 10)
    row(
        "  its log-likelihood",
        f"{two.printed['loglik']:.2f}, converged: {two.printed['converged']}",
    )
    one = rovedist("fit", subject.study, "--out", folder / "one", "--workers", 1)
    ratio = one.seconds / two.seconds
    judged(subject, "Two workers against one", f"{ratio:.2f} times", "at least 1.7", ratio >= 1.7)
    row("  the same result on both", str(one.printed == two.printed))
    alone, both = (_search_seconds(subject, folder, workers) for workers in (1, 2))
    row("  without start-up and report", f"{alone / both:.2f} times")

    compared = rovedist("compare", subject.study, "--out", run, "--workers", 2)
    timed(subject, "compare after the fit, two workers", compared.seconds, 40)
    models = compared.printed["models"]
    row("  models that converged", f"{sum(m['converged'] for m in models)} of {len(models)}")
    simulated = rovedist("simulate", run, "--workers", 2)
    timed(subject, "simulate, with CSV files and the report", simulated.seconds)
    simulate(run, seed=2, compute=Compute(workers=2), progress=(drawing := Stopwatch()))
    timed(subject, "  drawing 510 tracks of each of three models", drawing.seconds, 1.5)
    timed(subject, "forecast that makes its hindcast", _forecast(run, folder / "first").seconds)
    hindcast_releases(run)
    forecast = _forecast(run, folder / "forecast")
    timed(subject, "forecast, three sites for 365 days", forecast.seconds, 5)
    most = max(it.worker_megabytes for it in (two, one, compared, simulated, forecast))
    judged(subject, "Peak memory of a worker", f"{most:.0f} MB", "at most 600", most <= 600)
