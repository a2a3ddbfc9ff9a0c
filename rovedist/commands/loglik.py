"""The log-likelihood at given parameters, on one core."""

import math
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rovedist.model.grid import Floats
from rovedist.model.parameters import Parameters
from rovedist.store.files import check_output, write_csv
from rovedist.store.optimum import by_fix
from rovedist.study.likelihood import likelihood_of
from rovedist.study.load import load_study
from rovedist.study.params import read_params
from rovedist.study.study import Study


@dataclass(frozen=True, eq=False)
class Loglik:
    """A study's log-likelihood, in total and by step.

    `animals` and `steps` have an entry per scheduled time; `steps` is NaN where no scored step
    starts. `inputs` are the files that it was computed from.
    """

    loglik: float
    n_steps: int
    seconds: float
    animals: list[str] = field(repr=False)
    steps: Floats = field(repr=False)
    inputs: list[Path] = field(repr=False)

    def write_steps(self, path: Path) -> None:
        """Write each step's log-likelihood as CSV. A path that is an input is refused."""
        check_output(path, self.inputs)
        values = (None if math.isnan(value) else value for value in self.steps.tolist())
        write_csv(path, ["animal", "loglik"], zip(self.animals, values, strict=True))


def loglik(study: Study | Path | str, params: Parameters | Path | str, repeat: int = 1) -> Loglik:
    """The log-likelihood of a study at these parameters.

    Its `seconds` is the median of `repeat` evaluations, after one that compiles and reads.
    """
    study = study if isinstance(study, Study) else load_study(study)
    parameters = params if isinstance(params, Parameters) else read_params(params, study)
    study.model.check(parameters)
    likelihood, seconds = likelihood_of(study), []
    for _ in range(repeat + 1):
        start = time.perf_counter()
        evaluation = likelihood.at(parameters)
        steps = [evaluation.animal(animal).steps for animal in range(len(study.tracks))]
        seconds.append(time.perf_counter() - start)
    return Loglik(
        float(np.sum([values.sum() for values in steps])),
        study.n_steps,
        statistics.median(seconds[1:]),
        [track.animal for track in study.tracks for _ in track.rows],
        by_fix(study.tracks, steps),
        study.input_files + ([] if isinstance(params, Parameters) else [Path(params)]),
    )
