"""The error rate and power of the test of memory, without the rest of the fit.

python -m scripts.verification.memory_test
"""

import csv
import json
import os
import sys
import tempfile
import zlib
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import rasterio
from numpy.random import Generator

from rovedist.commands.memory_test import memory_test
from rovedist.simulation.seasonal import OPTIONS, write_seasonal
from rovedist.simulation.synthetic import CELL, TRUTH, Design, write_synthetic
from rovedist.study.load import load_study
from rovedist.study.study import Study
from scripts.verification import memoryless
from scripts.verification.memoryless import Kind, Landscape, Sample, Track, flawed
from scripts.verification.scenarios import FORGETFUL, RELEASE, RESIDENT
from scripts.verification.tables import markdown

MAX_OVERALL, MAX_PER_KIND = 0.03, 0.10
LARGE_RESIDENTS = "residents, 12 of 1,200 fixes"
MIN_POWER = {
    "example": 1.0,
    "releases": 0.9,
    LARGE_RESIDENTS: 0.8,
    "the paper's deer": 1.0,
    "unmapped patches, with memory": 0.8,
    "unmapped thickets, with memory": 0.6,
}
MIN_POWER_OF_SITE_FIDELITY = {"residents": 0.8}

Results = dict[str, list[dict[str, Any]]]


def read_tracks(path: Path) -> list[Track]:
    tracks: dict[str, list[complex]] = {}
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            place = complex(float(row["x"] or "nan"), float(row["y"] or "nan"))
            tracks.setdefault(row["animal"], []).append(place)
    return [np.array(track) for track in tracks.values()]


def simulated(design: Design, rng: Generator) -> Sample:
    """A synthetic study from the model itself."""
    with tempfile.TemporaryDirectory() as name:
        folder = write_synthetic(Path(name), design, int(rng.integers(2**31))).parent
        with (
            rasterio.open(folder / "slope.tif") as slope,
            rasterio.open(folder / "forest.tif") as forest,
        ):
            terms = np.stack([slope.read(1), slope.read(1) ** 2, forest.read(1)])
            corner = complex(slope.bounds.left, slope.bounds.top)
        return Sample(read_tracks(folder / "tracks.csv"), CELL, Landscape(terms, corner))


def with_options(design: Design, options: tuple[str, ...], rng: Generator) -> Study:
    with tempfile.TemporaryDirectory() as name:
        return load_study(write_seasonal(Path(name), design, options, int(rng.integers(2**31))))


def option_kinds() -> dict[str, Kind]:
    """Animals without memory. Sex changes only memory, so it is no kind of its own."""
    each = {option: (option,) for option in OPTIONS if option != "sex"}
    return {
        f"the model without memory, with {name}": partial(with_options, FORGETFUL, options)
        for name, options in (each | {"all options": tuple(each)}).items()
    }


def _deer(reference: str) -> Sample:
    """Without the habitat, since the layers that come with these tracks are stand-ins."""
    study = load_study(Path(reference, "aspromonte", "study.toml"))
    tracks = [study.positions(track) for track in study.tracks]
    return Sample(tracks, study.grid.cell, None, study.interval)


def unmapped_kinds(memory: bool) -> dict[str, Kind]:
    """The animals of the reference data's unmapped.py, if it is there."""
    if (module := memoryless.reference_module("unmapped")) is None:
        return {}

    def draw(landscape: str, rng: Generator) -> Sample:
        quality = module.LANDSCAPES[landscape]
        return Sample([module.track(rng, quality(rng), 900, memory) for _ in range(8)])

    return {
        f"unmapped {name}, {'with' if memory else 'without'} memory": partial(draw, name)
        for name in ("patches", "thickets")
    }


def _releases(**truth: float) -> Kind:
    return partial(simulated, replace(RELEASE, animals=5, fixes=500, truth=replace(TRUTH, **truth)))


def with_memory() -> dict[str, Kind]:
    releases, residents = (
        partial(simulated, replace(design, animals=5, fixes=500)) for design in (RELEASE, RESIDENT)
    )
    return {
        "example": partial(simulated, Design()),
        "releases": partial(simulated, RELEASE),
        "residents": partial(simulated, RESIDENT),
        LARGE_RESIDENTS: partial(simulated, replace(RESIDENT, animals=12, fixes=1200)),
        "releases, 5 of 500 fixes": releases,
        "residents, 5 of 500 fixes": residents,
        "releases, 60% of fixes": flawed(releases, memoryless.missed),
        "residents, 60% of fixes": flawed(residents, memoryless.missed),
        "residents, 12 m of GPS error": flawed(residents, memoryless.gps_error),
        "releases, half the steps stay in their cell": _releases(
            step_rate=0.009,
            step_shape=1.0,
            baseline=0.006,
            reference_falloff=0.1,
            working_learning=0.03,
            working_falloff=0.15,
        ),
        "releases, 80% stay, half-life of 7 fixes": _releases(
            step_rate=0.008,
            step_shape=0.8,
            baseline=0.015,
            reference_decay=0.1,
            reference_falloff=0.15,
            working_learning=0.0,
            working_falloff=0.3,
        ),
        "releases, memory as wide as a step": _releases(reference_falloff=0.012),
    }


def _rate(results: list[dict[str, Any]]) -> float:
    return float(np.mean([one["supported"] for one in results]))


def _pooled(results: Results) -> list[dict[str, Any]]:
    return [one for some in results.values() for one in some]


def _table(title: str, results: Results) -> str:
    rows = []
    for name, some in results.items():
        tests = [[one[test] for one in some] for test in ("site_fidelity", "recency")]
        counts = [str(sum(one["supported"] for one in each)) for each in (*tests, some)]
        means = [f"{np.mean([one['z'] for one in each]):.1f}" for each in tests]
        rows.append([name, str(len(some)), *counts, *means])
    header = ["Kind", "Studies", "Site fidelity", "Recency", "Memory", "Mean z", "Of recency"]
    return f"## {title}\n\n{markdown(header, rows)}\n"


def failures(null: Results, power: Results) -> list[str]:
    failed = [name for name, some in null.items() if _rate(some) > MAX_PER_KIND]
    if _rate(_pooled(null)) > MAX_OVERALL:
        failed.append("all memoryless kinds together")
    for name, some in power.items():
        site_fidelity = _rate([one["site_fidelity"] for one in some])
        least = MIN_POWER_OF_SITE_FIDELITY.get(name, 0)
        if _rate(some) < MIN_POWER.get(name, 0) or site_fidelity < least:
            failed.append(name)
    return failed


def _assess(kinds: dict[str, Kind], seeds: range, out: Path) -> Results:
    """Each seed is done for all kinds before the next, so a stopped check has them all alike."""
    saved = map(json.loads, out.read_text().splitlines() if out.exists() else [])
    done = {(one["kind"], one["seed"]): one for one in saved}
    for seed in seeds:
        print(f"seed {seed}", file=sys.stderr)
        for name in (name for name in kinds if (name, seed) not in done):
            sample = kinds[name](np.random.default_rng([seed, zlib.crc32(name.encode())]))
            test = memory_test(sample) if isinstance(sample, Study) else sample.test(seed)
            done[name, seed] = {"kind": name, "seed": seed} | asdict(test)
            with out.open("a") as log:
                print(json.dumps(done[name, seed]), file=log)
    return {name: [done[name, seed] for seed in seeds] for name in kinds}


def check_memory_test(studies: int, first: int, out: Path) -> list[str]:
    """Print the tables for `studies` of each kind, and return the kinds that miss their target.

    Seeds count up from `first`. Each result is added to `out`, and is not computed again.
    """
    seeds, model = range(first, first + studies), partial(simulated, FORGETFUL)
    groups = (
        memoryless.reference_kinds()
        | memoryless.KINDS
        | option_kinds()
        | {"the model without memory": model},
        memoryless.FIXED_PLACES | unmapped_kinds(memory=False),
        with_memory() | unmapped_kinds(memory=True),
        memoryless.CONFOUNDED,
    )
    found = _assess({name: kind for kinds in groups for name, kind in kinds.items()}, seeds, out)
    plain, places, power, confounded = ({name: found[name] for name in kinds} for kinds in groups)
    if reference := os.environ.get("ROVEDIST_REFERENCE_DATA"):
        power |= _assess({"the paper's deer": lambda rng: _deer(reference)}, seeds[:1], out)
    else:
        print("Skipped the reference kinds and the deer: ROVEDIST_REFERENCE_DATA is not set.\n")
    print(_table("No memory", plain | {"**All**": _pooled(plain)}))
    print(_table("No memory, but unmapped fixed places", places | {"**All**": _pooled(places)}))
    print(_table("Memory", power))
    print(_table("No memory, but resources that come and go", confounded))
    return failures(plain | places, power)


@click.command()
@click.option("--studies", default=50, type=click.IntRange(1), show_default=True, help="Per kind.")
@click.option("--seed", "first", default=5000, show_default=True, help="The first study's seed.")
@click.option(
    "--out",
    default="memory-test.jsonl",
    type=Path,
    show_default=True,
    help="Each result is added here, and not computed again.",
)
def main(studies: int, first: int, out: Path) -> None:
    """Run the test of memory on synthetic studies with and without memory, and print how it fares.

    Exits with status 1 if it finds memory too often where there is none, or too seldom where there
    is.
    """
    if failed := check_memory_test(studies, first, out):
        sys.exit(f"Outside the targets: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()
