"""`status` of a run whose driver is stopped and started again."""

from rovedist.cluster.run_status import STATUS_FILE
from rovedist.commands.status import status
from rovedist.inference.reduced import FULL
from rovedist.store.run import Run
from rovedist.store.swarms import SwarmLog
from tests.cluster.toys import wait_for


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

    def best_of_swarm():
        return SwarmLog(Run(run), FULL).generations()[-1].best_logliks.max()

    command = "-m", "rovedist.fit", small_study, "--out", run, "--workers", 1
    driver = spawn(*command)
    gate.hold_after(0)
    while status(run)["generation"] < 3:
        gate.hold_after(0)
    driver, stopped = stop_and_resume(driver)
    assert (stopped["stage"], stopped["loglik"]) == ("swarm", best_of_swarm())

    while status(run)["generation"] < stopped["generations"]:
        gate.hold_after(2)
    gate.hold_after(8)
    _, stopped = stop_and_resume(driver)
    assert stopped["loglik"] > best_of_swarm()
