"""`status` of a run whose driver is stopped and started again."""

import pytest

from rovedist.cluster.run_status import STATUS_FILE
from rovedist.commands.status import status
from rovedist.store.run import Run
from rovedist.store.swarms import read_swarm
from tests.cluster.toys import wait_for

pytestmark = pytest.mark.slow


def test_the_best_value_is_the_latest_while_a_resumed_driver_waits(gate, spawn, small_study, run):
    def stop_and_resume(driver):
        driver.terminate()
        driver.communicate()
        assert "token" not in (run / STATUS_FILE).read_text()
        stopped, held = status(run), gate.held()
        assert (stopped["state"], stopped["cluster"]) == ("stopped", None)
        driver = spawn(*command)
        wait_for(lambda: gate.held() > held)
        assert wait_for(lambda: (status(run)["cluster"] or {}).get("workers")) == 1
        assert status(run)["loglik"] == stopped["loglik"]
        return driver, stopped

    command = "-m", "rovedist.fit", small_study, "--out", run, "--workers", 1
    driver = spawn(*command)
    gate.hold_after(0)
    while status(run)["generation"] < 3:
        gate.hold_after(0)
    driver, early = stop_and_resume(driver)

    while status(run)["generation"] < early["generations"]:
        gate.hold_after(2)
    gate.hold_after(8)
    swarm = [generation.best_loglik for generation in read_swarm(Run(run))]
    while status(run)["loglik"] == swarm[-1]:  # the brief searches from a wide memory
        gate.hold_after(2)
    gate.hold_after(4)
    _, stopped = stop_and_resume(driver)
    assert (early["stage"], early["loglik"]) == ("swarm", swarm[early["generation"] - 1])
    assert stopped["loglik"] > swarm[-1]
