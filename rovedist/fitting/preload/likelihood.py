"""The kernels of an evaluation."""

from rovedist.fitting.preload import FLAT, SPEC, TRACK
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import Parameters

Likelihood(SPEC, [TRACK], FLAT).at(Parameters(0.1, 1.0), 0.1).animal(0)
