"""The fit's page, in headless Chromium."""

import os
import re
import shutil

import pytest
from selenium import webdriver

from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.cluster.run_status import RunStatus
from rovedist.progress import Progress
from tests.cluster import toys
from tests.cluster.toys import results, wait_for
from tests.program import rovedist

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("gpu", "quic", "background-networking", "component-update", "sync"):
        options.add_argument(f"--disable-{flag}")
    options.add_argument("--headless")
    options.add_argument("--no-first-run")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def texts(browser, selector):
    """Read in one step, since the page replaces its elements every second."""
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(script, selector)


def generation(browser):
    found = re.search(r"generation (\d+)", "".join(texts(browser, ".summary")))
    return int(found[1]) if found else -1


def test_the_page_follows_a_real_fit(browser, gate, spawn, small_study, run):
    driver = spawn("-m", "rovedist.fit", small_study, "--out", run, "--workers", 2)
    browser.get(next(line for line in driver.stdout if "Dashboard" in line).split()[-1])
    wait_for(lambda: texts(browser, "#workers") == ["2"])
    assert generation(browser) == -1

    gate.hold_after(10)
    wait_for(lambda: generation(browser) >= 0)
    first = generation(browser)
    gate.hold_after(10)
    wait_for(lambda: generation(browser) > first)

    line = "return document.querySelector('polyline').points.length"
    assert browser.execute_script(line) >= 2
    assert "reference_decay" in texts(browser, "main .spread span")
    assert float(texts(browser, "#evaluations_per_second")[0].replace(",", "")) > 0
    assert browser.current_url in rovedist("status", run).stdout
    driver.terminate()
    wait_for(lambda: "does not answer" in texts(browser, "#notice")[0])


def test_the_page_follows_any_commands_progress(browser, run):
    said = []
    with connect(Compute(workers=1), run, said.append):
        Progress().update("simulated tracks", 1200, 3000)
        browser.get(said[0].split()[-1])
        wait_for(lambda: texts(browser, "#stages span") == ["simulated tracks", "1,200 of 3,000"])
        browser.get("about:blank")


def test_names_stay_text_and_dasks_pages_are_a_click_away(browser, run):
    said, name = [], "<img src=x onerror=\"document.title='x'\"></script>"
    with connect(Compute(workers=1), run, said.append) as pool:
        state = {"stage": "swarm", "generation": 0, "best": -5.0, "evaluations": 1}
        pool.publish(state | {"model": name, "spread": {name: 0.5, "fixed": float("nan")}})
        pool.publish(state | {"model": "second", "best": float("-inf")})
        browser.get(said[0].split()[-1])
        wait_for(lambda: texts(browser, "main h2") == [f"Model: {name}", "Model: second"])
        assert texts(browser, ".spread span") == [name, "50%", "fixed", "–"]
        assert not texts(browser, "img")

        browser.find_element("id", "dask").click()
        labels = """return (window.Bokeh?.documents[0]?.all_models ?? new Set()).values()
            .flatMap(model => model.data?.name ?? []).toArray()"""

        def shown():
            results(pool, toys.square, [1], "refinement")
            return "refinement" in browser.execute_script(labels)

        wait_for(shown)
        browser.get("about:blank")


def test_a_resumed_fit_does_not_count_earlier_evaluations_in_its_rate():
    status = RunStatus()
    state = {"model": "full", "stage": "swarm", "best": -1.0, "evaluations": 10**6}
    status.publish(state | {"generation": 40})
    status.publish(state | {"generation": 41})
    assert status.snapshot()["evaluations_per_second"] == 0


def test_the_curve_starts_again_when_other_steps_are_scored():
    status = RunStatus()
    for number, best in enumerate([-30.0, -29.0, -41.0, -40.0]):
        state = {"model": "full", "stage": "swarm", "evaluations": number}
        status.publish(state | {"generation": number, "best": best})
    assert status.snapshot()["models"][0]["best"] == [[2, -41.0], [3, -40.0]]
