"""The Python API: a function for each command, and what they take."""

from rovedist.analysis.check import check
from rovedist.analysis.compare import compare
from rovedist.analysis.fit import fit
from rovedist.analysis.forecast import forecast
from rovedist.analysis.init import init
from rovedist.analysis.loglik import loglik
from rovedist.analysis.report import report
from rovedist.analysis.simulate import simulate
from rovedist.analysis.status import status
from rovedist.analysis.validate import validate
from rovedist.cluster.compute import Compute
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
    "fit",
    "forecast",
    "init",
    "load_study",
    "loglik",
    "report",
    "show_progress",
    "simulate",
    "status",
    "validate",
]
