"""Whether forecasts hold the truth, and beat the obvious guess.

python -m scripts.verification.hindcast [releases] [tracked] [area]

With ROVEDIST_REFERENCE_DATA set, the first two take in the real animals of that folder too.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
import pyproj
import rasterio
import shapely
import tomli_w

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.cluster.start import Workers
from rovedist.forecast.stacking import Past, log_score
from rovedist.model.grid import DAY, Track
from rovedist.model.simulator import Simulator
from rovedist.progress import Progress
from rovedist.results.hindcast import HOLDS, HOLDS_95, MEASURES, hindcast_of
from rovedist.simulation.pipeline import Start, replicate
from rovedist.simulation.seasonal import write_seasonal
from rovedist.simulation.synthetic import CRS, TRUTH, Design, grid_of, write_synthetic
from rovedist.simulation.terrain import Terrain, extent_around
from rovedist.stages.complete import Stages
from rovedist.store.groups import RELEASES
from rovedist.store.opening import create_or_open
from rovedist.store.run import Run
from rovedist.study.load import load_study
from rovedist.study.study import Study
from rovedist.tomlfile import read_toml
from scripts.verification.scenarios import RELEASE, varied
from scripts.verification.tables import markdown

KINDS = ("alike", "differ", "bouts")
"""The kinds of synthetic animals. The last have two states and turning, and are fitted without."""
REFERENCE = os.environ.get("ROVEDIST_REFERENCE_DATA")
DAYS = 30
CUTS = {"deer": ("60%", "end"), "fishers": ("60%", "80%"), "red deer": ("60%", "80%", "end")}
"""Tracks are cut after a share of their fixes, or DAYS before their end."""
LEAST_GAIN = {"deer": 0.15, "fishers": 0.0, "red deer": 0.0} | dict.fromkeys(KINDS, 0.15)
PARK = Design(6, 250, blocks=3, landscape=1, model={"burn_in": "1d"})
"""Its burn-in spares the hindcast, which has no part in the ranking."""
SPACING, TRUE_RUNS = 500.0, 500

Result = Callable[..., Any]
"""Calls a function with some plain arguments, unless that result has been saved."""


def _synthetic(kind: str, seed: int, folder: Path) -> Path:
    rng = np.random.default_rng([KINDS.index(kind), seed])
    design = replace(RELEASE, animals=10, fixes=400)
    if kind == "differ":
        design = replace(design, truth=tuple(varied(TRUTH, rng) for _ in range(design.animals)))
    if kind != "bouts":
        return write_synthetic(folder, design, int(rng.integers(2**32)))
    path = write_seasonal(folder, design, ("states", "turning"), int(rng.integers(2**32)))
    keys = read_toml(path)
    keys["model"] |= {"states": 1, "turning": False}
    path.write_text(tomli_w.dumps(keys))
    return path


def _study(name: str, seed: int, folder: Path) -> Study:
    if name in KINDS:
        return load_study(_synthetic(name, seed, folder))
    data, path = Path(str(REFERENCE)).resolve(), folder / "study.toml"
    if name == "deer":
        return load_study(data / "aspromonte/default.toml")
    data /= "collars/" + name.replace(" ", "-")
    api.init([*data.glob("*.csv*")], {it.stem: it for it in sorted(data.glob("*.tif"))}, path)
    path.write_text(path.read_text().replace("# drop =", "drop ="))
    return load_study(path)


@contextmanager
def _fitted(study: Study, folder: Path) -> Iterator[tuple[Run, Stages]]:
    with (
        create_or_open(folder / "run", study, 1) as run,
        Workers(InProcess(), run.folder, print) as workers,
    ):
        (stages := Stages(run, workers, Progress())).complete("fit")
        yield run, stages


def _forecast(study: Study, folder: Path, **options: Any) -> list[dict[str, Any]]:
    """The rows of a forecast into folder/out, without its figure."""
    with (
        _fitted(study, folder),
        patch("rovedist.report.figures.style.rendered", lambda _: (b"", b"")),
    ):
        options |= {"assume_memory": True, "compute": InProcess()}
        return api.forecast(folder / "run", folder / "out", DAYS, **options).sites


def _released(name: str, seed: int, folder: Path) -> list[list[float]]:
    """For each measure: the share held, and the interval scores of the forecast and the rival."""
    with _fitted(_study(name, seed, folder), folder) as (run, stages):
        stages.make({RELEASES: {}}, "hindcast")
        skills = map(hindcast_of(run, RELEASES).skill, MEASURES)
        return [[it.held, it.score, it.rival_score] for it in skills]


def releases(result: Result, studies: int) -> Iterator[tuple[list[str], bool]]:
    """Animals | Distances held | Areas held | Score of distance over the rival's | Of area"""
    for name in [*KINDS, *["deer"] * bool(REFERENCE)]:
        seeds = range(studies if name in KINDS else 1)
        held, own, rival = np.mean([result(_released, name, it) for it in seeds], axis=0).T
        cells = [*map("{:.0%}".format, held), *map("{:.2f}".format, own / rival)]
        yield [name, *cells], held.min() >= HOLDS and held.max() <= 0.96 and all(own <= rival)


def _until(track: Track, last: int) -> Track:
    names = ("rows", "cols", "times", "positions", "conditions")
    kept = {it: getattr(track, it)[: last + 1] for it in names if getattr(track, it) is not None}
    return replace(track, **kept)


def _tracked(name: str, seed: int, cut: str, folder: Path) -> list[list[float]]:
    """Fit the tracks before the cut, forecast them, and score the maps' files on what followed.

    Each animal has its gain over the naive map, and the shares inside its 50% and 95% ranges.
    """
    study, lasts, found = _study(name, seed, folder), {}, []
    steps = round(DAYS * DAY / study.interval)
    for track in study.tracks:
        at = np.flatnonzero(track.observed)
        end = at[-1] - steps if cut == "end" else np.quantile(at, int(cut[:-1]) / 100)
        if np.sum(at <= end) >= 30:
            lasts[track] = int(at[at <= end][-1])
    before = replace(study, tracks=tuple(_until(*it) for it in lasts.items()))
    rows = _forecast(before, folder, animals=[it.animal for it in lasts])
    for (track, last), row in zip(lasts.items(), rows, strict=True):
        later = study.positions(track)[last + 1 : last + 1 + steps]
        if not len(later := later[np.isfinite(later)]):
            continue
        with rasterio.open(folder / "out" / row["map"]) as file:
            use, falling = (
                np.ravel([*file.sample(zip(later.real, later.imag, strict=True))]),
                file.read(1),
            )
        falling = np.sort(falling[falling > 0])[::-1]
        levels = falling[np.cumsum(falling, dtype=float).searchsorted([0.5, 0.95])]
        past = Past.of(study, track, last)
        own, naive = (
            log_score(it, past.floor(later))
            for it in (use / past.cell**2, past.naive_density(later))
        )
        found.append([own - naive, *(float(np.mean(use >= it)) for it in levels)])
    return found


def tracked(result: Result, studies: int) -> Iterator[tuple[list[str], bool]]:
    """Animals | Forecasts | Log score over the naive map's | By cut | In the 50% range | 95%"""
    for name in [*KINDS, *(CUTS if REFERENCE else ())]:
        seeds = range(max(studies // 4, 1) if name in KINDS else 1)
        by_cut = [
            [row for seed in seeds for row in result(_tracked, name, seed, cut)]
            for cut in CUTS.get(name, ("60%",))
        ]
        means = np.array([np.mean(it, axis=0) for it in by_cut])
        (gain, half, most), gains = means.mean(axis=0), map("{:+.2f}".format, means[:, 0])
        cells = [f"{sum(map(len, by_cut))}", f"{gain:+.2f}", ", ".join(gains)]
        holds = name in ("fishers", "red deer") or (0.4 <= half <= 0.6 and most >= HOLDS_95)
        yield [name, *cells, f"{half:.0%}", f"{most:.0%}"], gain >= LEAST_GAIN[name] and holds


def _park(seed: int, folder: Path) -> list[list[float]]:
    """Each point's x, y, rank, and whether it is tied with the best, by a fit to a new study."""
    grid, study = grid_of(PARK), load_study(write_synthetic(folder, PARK, seed))
    park = shapely.box(grid.left + 2300, grid.top - 7300, grid.left + 7300, grid.top - 2300)
    degrees = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform
    path = folder / "park.geojson"
    path.write_text(shapely.to_geojson(shapely.transform(park, degrees, interleaved=False)))
    rows = pd.DataFrame(_forecast(study, folder, area=path, spacing=SPACING))
    return rows[["x", "y", "rank", "tied_with_best"]].to_numpy(float).tolist()


def _true_scores(places: list[list[float]], folder: Path) -> list[float]:
    """The mean of the true habitat score over the fixes of true animals from each place."""
    study, steps = load_study(write_synthetic(folder, PARK, 0)), DAYS * 4
    grid, rng = study.grid, np.random.default_rng(0)
    with rasterio.open(folder / "slope.tif") as one, rasterio.open(folder / "forest.tif") as other:
        terms = {"slope": one.read(1), "slope^2": one.read(1) ** 2, "forest": other.read(1)}
    score = sum(TRUTH.habitat[name] * it for name, it in terms.items())
    land = Terrain(study, grid, study.sources, extent_around(study, grid, 0, 0)).block_cache
    simulator = Simulator(land, study.model, TRUTH, steps + 1)

    def used(start: Start) -> float:
        rows, cols = grid_of(PARK).cells(*grid.centres(*replicate(simulator, start, rng)[:, 1:]))
        return score[rows, cols].mean()

    starts = (Start(np.array(grid.cells(x, y))[:, None], steps) for x, y in places)
    return [float(np.mean([used(it) for _ in range(TRUE_RUNS)])) for it in starts]


def area(result: Result, studies: int) -> Iterator[tuple[list[str], bool]]:
    """Studies | Points | First is in the true best tenth | True best is tied with it | Tied"""
    found = np.array([result(_park, seed) for seed in range(studies * 5 // 2)])
    true = np.array(result(_true_scores, found[0, :, :2].tolist()))
    good = np.sum(true[found[:, :, 2].argmin(axis=1)] >= np.quantile(true, 0.9))
    tied = found[:, :, 3]
    cells = len(found), len(true), good, tied[:, true.argmax()].sum(), tied.sum(axis=1).mean()
    yield [*map("{:.0f}".format, cells)], good >= 0.8 * len(found)


PARTS = {it.__name__: it for it in (releases, tracked, area)}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice([*PARTS]))
@click.option(
    "--studies",
    default=20,
    show_default=True,
    help="Of each synthetic kind. `tracked` takes a quarter of them, and `area` 2.5 times as many.",
)
@click.option(
    "--out",
    default="hindcast.jsonl",
    type=Path,
    show_default=True,
    help="Each result is added here, and not computed again.",
)
def main(parts: tuple[str, ...], studies: int, out: Path) -> None:
    """Run the named parts, or all. Exits with status 1 if a row misses its target."""
    lines = map(json.loads, out.read_text().splitlines() if out.exists() else [])
    saved = {it["key"]: it["result"] for it in lines if "key" in it}

    def result(function: Callable[..., Any], *arguments: Any) -> Any:
        if (key := json.dumps([function.__name__, *arguments])) not in saved:
            with tempfile.TemporaryDirectory() as folder:
                saved[key] = function(*arguments, Path(folder))
            with out.open("a") as log:
                print(json.dumps({"key": key, "result": saved[key]}), file=log)
        return saved[key]

    missed = []
    for name in parts or PARTS:
        rows = [*PARTS[name](result, studies)]
        print(markdown(PARTS[name].__doc__.split(" | "), [row for row, _ in rows]), flush=True)
        missed += [f"{name} ({row[0]})" for row, is_met in rows if not is_met]
    if missed:
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
