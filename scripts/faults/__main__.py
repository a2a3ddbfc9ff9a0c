"""scripts/chaos"""

import hashlib
import json
import os
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import count
from pathlib import Path

import click
import numpy as np

from rovedist.errors import InputError
from rovedist.simulation.synthetic import Design, write_synthetic
from rovedist.store.code_version import code_version
from rovedist.store.files import write_text
from rovedist.store.outputs import RECORD
from rovedist.store.run import Run
from scripts.faults.losses import DRIVER, count_losses
from scripts.faults.trial import CANCEL, FREEZE, KILL, Trial, moments_like

COMMANDS = {
    "fit": "fit {study} --out run",
    "simulate": "simulate run --runs 250",
    "validate": "validate run",
    "forecast": "forecast run --animal {animal} --days 7305 --runs 40 --out run/plan "
    "--assume-memory",
    "sample": "sample run --draws 200",
}
PLACES = {
    "local": (["--workers", "2"], [DRIVER, DRIVER, KILL, FREEZE]),
    "SLURM": (
        ["--cluster", str(Path(__file__).parents[2] / "deploy/sandbox-slurm.toml")],
        [DRIVER, DRIVER, KILL, FREEZE, CANCEL, CANCEL],
    ),
}
FAULTS_PER_RUN = 5
MOST_LOST = 60.0
MOST_AGE = 3.0
"""Seconds after which a finished task must be safe. A short command could meet MOST_LOST by
starting from nothing."""
_DATED = ("report.html", "run.zarr/zarr.json", "run.zarr/manifest", f"plan/{RECORD}")
_LOGS = ("cluster/status.json", "cluster/logs/")


def _write_study(folder: Path) -> Path:
    """With missed fixes to correct for, and a burn-in to choose."""
    design = Design(4, 700, blocks=2, max_step=1200.0, max_learning_distance=300.0)
    study = write_synthetic(folder, design, seed=1)
    rows = (folder / "tracks.csv").read_text().splitlines(keepends=True)
    (folder / "tracks.csv").write_text("".join(it for n, it in enumerate(rows) if n % 8 != 5))
    return study


def _files(folder: Path) -> dict[str, str]:
    """A digest of each file that is no log, and depends on neither the run's date nor its path."""
    found = {}
    for path in filter(Path.is_file, (folder / "run").rglob("*")):
        name = path.relative_to(folder / "run").as_posix()
        if not name.startswith(_DATED + _LOGS):
            content = path.read_bytes().replace(bytes(folder), b"")
            found[name] = hashlib.sha256(content).hexdigest()
    return found


class Chaos:
    """All that it finds is kept in `out`, and not done again."""

    def __init__(self, out: Path, study: Path | None, seed: int):
        self._out, self._seed, self._study = out, seed, study or out / "study/study.toml"
        if not self._study.exists():
            _write_study(self._study.parent)

    def _trial(self, name: str, command: str, place: str, rng: np.random.Generator) -> Trial:
        folder, fitted, animal = self._out / name, self._out / "fit/run", ""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if command != "fit":
            animal = Run(shutil.copytree(fitted, folder / "run")).study.tracks[0].animal
        words = [it.format(study=self._study, animal=animal) for it in COMMANDS[command].split()]
        return Trial(folder, words + PLACES[place][0], rng)

    def unbroken(self, command: str) -> dict:
        record = self._out / f"{command}.json"
        if not record.exists():
            trial = self._trial(command, command, "local", np.random.default_rng(0))
            trial.run([])
            if trial.problems:
                sys.exit(f"Undisturbed, {command} failed: {trial.problems}. See {trial.folder}")
            units, ends = Counter[str](), []
            for task in sorted(trial.trace.tasks, key=lambda it: it.end):
                units.update(task.units)
                ends.append((task.end - trial.start, len(units)))
            work = sum(task.end - task.start for task in trial.trace.tasks)
            found = {"seconds": trial.end - trial.start, "work": work, "ends": ends, "units": units}
            _save(record, found | {"files": _files(trial.folder)})
        return json.loads(record.read_text())

    def disturbed(self, number: int, command: str, place: str, faults: int) -> dict:
        name, rng = f"{number}-{command}-{place}", np.random.default_rng([self._seed, number])
        record, unbroken = self._out / f"{name}.json", self.unbroken(command)
        if record.exists():
            return json.loads(record.read_text())
        trial, kinds = self._trial(name, command, place, rng), rng.choice(PLACES[place][1], faults)
        trial.run(moments_like(unbroken["ends"], unbroken["seconds"], kinds.tolist(), rng))
        problems = trial.problems + _differences(trial.folder, unbroken["files"])
        if repeats := count_losses(trial.trace.tasks, trial.faults, Counter(unbroken["units"])):
            problems.append(f"{repeats} units of work were repeated without a fault")
        for fault in trial.faults:
            if fault.lost > MOST_LOST or fault.age > MOST_AGE:
                problems.append(f"{fault.kind}: lost {fault.lost:.0f} s, {fault.age:.0f} s old")
        found = {"command": command, "place": place, "faults": [*map(asdict, trial.faults)]}
        _save(record, found | {"name": name, "problems": problems})
        print(f"{name}: {len(trial.faults)} faults. {'; '.join(problems)}", file=sys.stderr)
        if not problems:
            shutil.rmtree(trial.folder)
        return json.loads(record.read_text())


def _save(path: Path, record: dict) -> None:
    write_text(path, json.dumps(record))


def _differences(folder: Path, right: dict[str, str]) -> list[str]:
    try:
        Run(folder / "run")
    except InputError as error:
        return [str(error)]
    names = sorted({name for name, _ in right.items() ^ _files(folder).items()})
    return [f"{len(names)} files differ, such as {', '.join(names[:3])}"] * bool(names)


def _table(runs: list[dict]) -> str:
    kinds, costs = [KILL, FREEZE, CANCEL, DRIVER], ["lost", "age", "pause"]
    header = ["Command", "Runs", "Failed", *kinds, *(f"worst {it}, s" for it in costs)]
    rows = [header, ["---"] * len(header)]
    for command in [*dict.fromkeys(run["command"] for run in runs), "all"]:
        own = [run for run in runs if command in (run["command"], "all")]
        faults = [fault for run in own for fault in run["faults"]]
        rows.append(
            [command, len(own), sum(bool(run["problems"]) for run in own)]
            + [sum(fault["kind"] == kind for fault in faults) for kind in kinds]
            + [f"{max((fault[it] for fault in faults), default=0):.1f}" for it in costs]
        )
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


@click.command()
@click.argument("commands", metavar="[COMMAND]...", nargs=-1, type=click.Choice(list(COMMANDS)))
@click.option("--moments", default=100, show_default=True, help="Faults in all.")
@click.option("--only", type=click.Choice(list(PLACES)), help="Where the workers run.")
@click.option("--seed", default=1, show_default=True, help="Of the faults and their moments.")
@click.option("--study", type=click.Path(exists=True, path_type=Path), help="[default: a tiny one]")
@click.option("--parallel", default=1, show_default=True, help="Runs at a time.")
@click.option(
    "--out",
    default="chaos",
    type=Path,
    show_default=True,
    help="Each run's findings are kept here, and it is not made again. Failed runs are kept whole.",
)
def main(
    commands: tuple[str, ...],
    moments: int,
    only: str | None,
    seed: int,
    study: Path | None,
    parallel: int,
    out: Path,
) -> None:
    """Run each long command undisturbed, and then through faults at random moments, on local
    workers and on a throw-away SLURM.

    Exits with status 1 unless each run ends with the same files, leaves no file, process or job
    behind, and loses at most a minute of work to each fault.
    """
    if "ROVEDIST_SANDBOX" not in os.environ:
        sys.exit("Run this through scripts/chaos, which starts a SLURM of its own.")
    commands, study = commands or tuple(COMMANDS), study and study.resolve()
    source = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    setting = hashlib.sha256(repr((code_version(), source, seed, study)).encode()).hexdigest()[:8]
    (folder := out.resolve() / setting).mkdir(mode=0o700, parents=True, exist_ok=True)
    chaos, runs = Chaos(folder, study, seed), list[dict]()
    for command in dict.fromkeys(["fit", *commands]):
        found = chaos.unbroken(command)
        print(f"{command}, undisturbed: {found['seconds']:.0f} s, {found['work']:.0f} s in tasks")
    turns = [(command, place) for place in ([only] if only else PLACES) for command in commands]
    numbers = count()
    with ThreadPoolExecutor(parallel) as lanes:
        while (left := moments - sum(len(run["faults"]) for run in runs)) > 0:
            sizes = [min(FAULTS_PER_RUN, left - it) for it in range(0, left, FAULTS_PER_RUN)]
            wanted = [(n := next(numbers), *turns[n % len(turns)], size) for size in sizes]
            runs += lanes.map(lambda it: chaos.disturbed(*it), wanted)
            if any(run["problems"] for run in runs):
                break
    print(f"\n{_table(runs)}")
    if failed := [f"{run['name']}: {it}" for run in runs for it in run["problems"]]:
        sys.exit("\n".join([f"\nFailed, and kept in {folder}:", *failed]))


if __name__ == "__main__":
    main()
