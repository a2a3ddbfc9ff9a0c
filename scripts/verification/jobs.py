"""One study of one check, as a worker process runs it."""

from typing import Any

from scripts.verification import posterior
from scripts.verification.scenarios import MANY, SCENARIOS, fit_many, run_scenario

NAMES = (*SCENARIOS, *posterior.CALIBRATIONS, posterior.MCMC)


def run_job(job: tuple[str, int]) -> dict[str, Any]:
    if job[0] == MANY:
        return fit_many()
    if job[0] in posterior.CALIBRATIONS:
        return posterior.calibrate(job)
    return posterior.against_mcmc(job) if job[0] == posterior.MCMC else run_scenario(job)
