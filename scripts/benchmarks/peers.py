"""Habitat selection without memory, beside glmmTMB and mgcv. Needs R with those, and terra."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tomli_w

from rovedist.inference.profile import Z95
from rovedist.model.grid import Floats
from rovedist.tomlfile import read_toml
from scripts.benchmarks.measures import rovedist, row
from scripts.benchmarks.speed import judged
from scripts.benchmarks.subject import Subject
from scripts.verification.responses import QUADRATIC
from tests.curves import write_curved

SMOOTH, AT = "slope", [-1.0, 1.0]
"""The layer with a smooth term, and the values at which its curve is compared, against 0."""
PATIENCE = 20
"""A peer is stopped after so many times our time. That of mgcv grows with the steps' square."""


class Fitted(NamedTuple):
    """By name, the estimate and its standard error. A fit that was stopped has none."""

    seconds: float
    estimates: dict[str, Floats]


@contextmanager
def _one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _without_memory(study: Path, peer: str) -> dict[str, Any]:
    """The keys of the model that matches the peer's: random slopes, or else one smooth term."""
    keys = read_toml(study)
    keys["tracks"]["files"] = [str(study.parent / it) for it in keys["tracks"]["files"]]
    keys["layers"] = {name: str(study.parent / it) for name, it in keys["layers"].items()}
    keys.pop("optimiser", None)
    keys["model"]["memories"] = []
    keys["model"].pop("random", None)
    if peer == "mgcv":
        others = [it for it in keys["model"]["habitat"] if it.partition("^")[0] != SMOOTH]
        keys["model"] |= {"habitat": [*others, f"s({SMOOTH})"], "random": []}
    return keys


def _linear_terms(keys: dict[str, Any]) -> list[str]:
    return [it for it in keys["model"]["habitat"] if not it.startswith("s(")]


def _ours(keys: dict[str, Any], run: Path) -> Fitted:
    """The whole command, which also writes the report."""
    (study := run.with_suffix(".toml")).write_text(tomli_w.dumps(keys))
    found = rovedist("fit", study, "--out", run, "--workers", 1)
    rows = {it: found.printed["parameters"][f"habitat.{it}"] for it in _linear_terms(keys)}
    columns = ("estimate", "lower", "upper")
    limits = {name: [it[column] for column in columns] for name, it in rows.items()}
    if f"s({SMOOTH})" in keys["model"]["habitat"]:
        curve = pd.read_csv(run / "responses.csv").query("layer == @SMOOTH")
        for at in AT:
            columns = ("log_rss", "lower", "upper")
            limits[f"{SMOOTH} = {at:g}"] = [np.interp(at, curve.value, curve[it]) for it in columns]
    errors = {name: np.array([a, (c - b) / 2 / Z95]) for name, (a, b, c) in limits.items()}
    return Fitted(found.seconds, errors)


def _theirs(keys: dict[str, Any], peer: str, job: Path, most: float | None) -> Fitted:
    terms = _linear_terms(keys)
    given = {
        "peer": peer,
        "tracks": keys["tracks"]["files"][0],
        "layers": keys["layers"],
        "terms": [f"I({it})" if "^" in it else it for it in terms],
        "smooth": SMOOTH,
        "at": AT,
    }
    job.write_text(json.dumps(given))
    start, command = time.perf_counter(), ["Rscript", Path(__file__).with_suffix(".R"), job]
    try:
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=most).stdout
    except subprocess.TimeoutExpired as stopped:
        return Fitted(stopped.timeout, {})
    names = terms + [f"{SMOOTH} = {at:g}" for at in AT if peer == "mgcv"]
    estimates = dict(zip(names, np.array(json.loads(printed)), strict=True))
    return Fitted(time.perf_counter() - start, estimates)


def _both(study: Path, peer: str, folder: Path, to_the_end: bool) -> tuple[Fitted, Fitted]:
    folder.mkdir()
    keys = _without_memory(study, peer)
    with _one_core():
        ours = _ours(keys, folder / "run")
        most = None if to_the_end else PATIENCE * ours.seconds
        return ours, _theirs(keys, peer, folder / "job.json", most)


def peers(subject: Subject, folder: Path) -> None:
    """The synthetic studies come first, so that they also compile the kernels."""
    for peer, spread in (("glmmTMB", 0.3), ("mgcv", 0.0)):
        known = write_curved(folder / f"known-{peer}", 1, QUADRATIC, 12, 250, spread=spread)
        ours, theirs = _both(known, peer, folder / f"agreement-{peer}", to_the_end=True)
        for name, (estimate, error) in theirs.estimates.items():
            own, own_error = ours.estimates[name]
            figure = f"{own:.3f} ({own_error:.3f}), theirs {estimate:.3f} ({error:.3f})"
            what = f"Synthetic study, beside {peer}: {name}"
            row(what, figure, "within 1 SE", bool(abs(own - estimate) <= error))
    for peer in ("glmmTMB", "mgcv"):
        ours, theirs = _both(subject.study, peer, folder / f"time-{peer}", to_the_end=False)
        ratio, over = theirs.seconds / ours.seconds, "over " * (not theirs.estimates)
        figure = (
            f"{ours.seconds:.1f} s against {over}{theirs.seconds:.0f} s, {over}{ratio:.1f} times"
        )
        judged(subject, f"fit on one core, beside {peer}", figure, "at least 5", ratio >= 5)
