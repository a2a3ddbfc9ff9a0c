"""The Python API: a function for each command, and the types that they take and raise."""

from rovedist.cluster.compute import Compute
from rovedist.commands.check import check
from rovedist.commands.compare import compare
from rovedist.commands.example import example
from rovedist.commands.fit import fit
from rovedist.commands.forecast import forecast
from rovedist.commands.init import init
from rovedist.commands.loglik import loglik
from rovedist.commands.memory_test import memory_test
from rovedist.commands.open_run import open_run
from rovedist.commands.report import report
from rovedist.commands.sample import sample
from rovedist.commands.scale import scale
from rovedist.commands.simulate import simulate
from rovedist.commands.status import status
from rovedist.commands.validate import validate
from rovedist.errors import InputError, RovedistError
from rovedist.model.parameters import Parameters
from rovedist.progress import shown as show_progress
from rovedist.study.load import load_study

__all__ = [
    "Compute",
    "InputError",
    "Parameters",
    "RovedistError",
    "check",
    "compare",
    "example",
    "fit",
    "forecast",
    "init",
    "load_study",
    "loglik",
    "memory_test",
    "open_run",
    "report",
    "sample",
    "scale",
    "show_progress",
    "simulate",
    "status",
    "validate",
]
