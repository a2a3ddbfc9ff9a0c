"""The options beyond the paper's model, on the subject with synthetic times, sexes and maps."""

import math
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from rovedist.model.grid import DAY
from rovedist.simulation.seasonal import green_up
from rovedist.simulation.synthetic import write_layer
from rovedist.store.files import write_csv
from rovedist.study.load import load_study
from rovedist.study.params import read_params
from rovedist.tomlfile import read_toml
from scripts.benchmarks.measures import rovedist, row
from scripts.benchmarks.speed import judged, timed
from scripts.benchmarks.subject import Subject

FIRST_MAP, MAPS = np.datetime64("2015-01-05"), 52
VALUES = {
    "dated": {"habitat.green": 0.3},
    "night": {"habitat.slope:night": -0.2},
    "period": {"habitat.slope:winter": 0.2},
    "covariate": {"habitat.slope:warmth": 0.1},
    "sex": {"reference_decay[sex=f]": 0.012, "reference_decay[sex=m]": 0.025},
    "turning": {"persistence": 0.3},
    "states": {
        **{"step_rate[state=1]": 0.0057, "step_shape[state=1]": 1.08, "stay[state=1]": 0.98},
        **{"step_rate[state=2]": 0.0012, "step_shape[state=2]": 1.26, "stay[state=2]": 0.95},
    },
}
"""What each option adds to the subject's parameters. The states are those of the roe deer."""
FITTED = ["dated", "night", "sex", "turning"]
"""The options of the study that is fitted."""


def _write_files(subject: Subject, folder: Path) -> None:
    """The animals start at various times, and all end within the span of the maps."""
    study, rng, parts = load_study(subject.study), np.random.default_rng(1), []
    longest = max(len(track.rows) for track in study.tracks)
    for track in study.tracks:
        start = rng.integers(longest - len(track.rows) + 1)
        times = FIRST_MAP + (start + np.arange(len(track.rows))) * np.timedelta64(
            int(study.interval), "s"
        )
        places, warmth = study.positions(track), rng.normal(size=len(times)).round(2)
        parts.append(
            pd.DataFrame(
                {
                    "animal": track.animal,
                    "time": times,
                    "x": places.real,
                    "y": places.imag,
                    "warmth": warmth,
                }
            )
        )
    (folder / "green").mkdir(parents=True)
    pd.concat(parts).to_csv(folder / "tracks.csv", index=False)
    write_csv(
        folder / "animals.csv",
        ["animal", "sex"],
        zip((t.animal for t in study.tracks), cycle("fm")),
    )
    days = math.ceil(longest * study.interval / DAY / (MAPS - 1))
    for number, values in enumerate(green_up(study.grid, 8, np.arange(MAPS) / 5, rng)):
        write_layer(folder / f"green/{FIRST_MAP + days * number}.tif", study.grid, values)


def _study(subject: Subject, folder: Path, options: list[str]) -> Path:
    table: dict[str, Any] = read_toml(subject.study)
    table["tracks"] |= {"files": ["tracks.csv"], "animals": "animals.csv", "covariates": ["warmth"]}
    table["layers"] = {
        name: str(subject.study.parent / file) for name, file in table["layers"].items()
    }
    table["layers"] |= {"green": {"files": "green/*.tif"}} if "dated" in options else {}
    table["periods"] = {"winter": {"from": "12-15", "to": "03-31"}}
    table["model"]["habitat"] += [
        name[8:] for it in options for name in VALUES[it] if name.startswith("habitat.")
    ]
    table["model"] |= {"turning": "turning" in options, "states": 1 + ("states" in options)}
    table["model"]["by"] = {"sex": ["reference_decay"]} if "sex" in options else {}
    (path := folder / f"{'-'.join(options)}.toml").write_text(tomli_w.dumps(table))
    return path


def with_options(subject: Subject, folder: Path, chosen: list[str]) -> tuple[Path, Path]:
    """Write a study with these options and its parameters, and any data that the folder lacks."""
    if not folder.exists():
        _write_files(subject, folder)
    case = next((it for it in subject.cases if it.stem == "published"), subject.cases[0])
    plain, study = read_params(case, load_study(subject.study)), _study(subject, folder, chosen)
    values = plain.values() | {name: it for one in chosen for name, it in VALUES[one].items()}
    params = study.with_suffix(".params.toml")
    params.write_text(tomli_w.dumps(values | {"learning": plain.learning}))
    return study, params


def options(subject: Subject, folder: Path) -> None:
    folder /= "options"
    for chosen in [*([option] for option in VALUES), list(VALUES)]:
        files = with_options(subject, folder, chosen)
        seconds = rovedist("loglik", *files, "--repeat", 5).printed["seconds"]
        ratio = subject.yardstick / seconds
        name, least = ("all options", 3) if chosen[1:] else (chosen[0], 10)
        figure = f"{1000 * seconds:.0f} ms, {ratio:.1f} times faster"
        judged(subject, f"One evaluation with {name}", figure, f"at least {least}", ratio >= least)
    study = _study(subject, folder, FITTED)
    fitted = rovedist("fit", study, "--out", folder / "run", "--workers", 2)
    timed(subject, f"fit with {MAPS} maps, night, sex and turning", fitted.seconds, 60)
    row("  converged", str(fitted.printed["converged"]))
    most = fitted.worker_megabytes
    judged(subject, "  peak memory of a worker", f"{most:.0f} MB", "at most 1000", most <= 1000)
