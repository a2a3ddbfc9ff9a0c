"""Print the median seconds of some warm work on one core: `warm.py KIND STUDY PARAMS`.

It runs as a file under the checkout and under the commit that this is compared with, so it uses
only what both have.
"""

import sys
import time
from statistics import median

import numpy as np

from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.study.likelihood import likelihood_of
from rovedist.study.load import load_study
from rovedist.study.params import read_params

RUNS = 5
"""Simulated tracks for each animal."""
LEAST_ROUNDS, LEAST_SECONDS = 3, 0.5


def evaluate(likelihood: Likelihood, parameters: Parameters, gradient: bool) -> None:
    evaluation = likelihood.at(parameters, gradient=gradient)
    for animal in range(len(likelihood.tracks)):
        evaluation.animal(animal)


def simulate(likelihood: Likelihood, parameters: Parameters) -> None:
    """From each animal's first fix, for as long as its track."""
    simulator = Simulator(likelihood.block_cache, likelihood.spec, parameters, likelihood.length)
    rng = np.random.default_rng(1)
    for track in list(likelihood.tracks) * RUNS:
        start = track.rows[track.observed][:1], track.cols[track.observed][:1]
        simulator.track(*start, len(track.rows), rng, conditions=track.conditions)


def main(kind: str, study_file: str, params_file: str) -> None:
    study = load_study(study_file)
    given, seconds = (likelihood_of(study), read_params(params_file, study)), list[float]()
    while len(seconds) <= LEAST_ROUNDS or sum(seconds[1:]) < LEAST_SECONDS:
        start = time.perf_counter()
        simulate(*given) if kind == "simulation" else evaluate(*given, kind == "gradient")
        seconds.append(time.perf_counter() - start)
    print(median(seconds[1:]))  # the first compiles and reads


if __name__ == "__main__":
    main(*sys.argv[1:])
