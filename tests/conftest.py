import os
from pathlib import Path

import pytest
from hypothesis import settings

from rovedist.cluster.pool import InProcess
from rovedist.commands.fit import fit
from rovedist.simulation.synthetic import Design, write_synthetic

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep in one process a file's tests, which share fixtures, and those that share the queue."""
    for item in items:
        folder = item.path.parent.name
        name = folder if folder == "cluster" else f"{folder}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(name))


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's data that the project may test on but not ship."""
    folder = os.environ.get("ROVEDIST_REFERENCE_DATA")
    if not folder:
        pytest.skip("ROVEDIST_REFERENCE_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """The file of a synthetic study that fits in seconds. Do not change it: tests share it."""
    design = Design(
        3, 600, blocks=2, max_step=1200.0, max_learning_distance=300.0, model={"burn_in": "0d"}
    )
    return write_synthetic(tmp_path_factory.mktemp("small"), design, seed=1)


@pytest.fixture(scope="module")
def no_report(small_run):
    """Drawing takes longer than most tests, and has its own. `small_run` keeps its report."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rovedist.report.writing.start_report", lambda *_: tuple)
        yield


@pytest.fixture
def no_figures(monkeypatch):
    """The report has its text and its maps only."""
    monkeypatch.setattr("rovedist.report.writing.start_figures", lambda *_: dict)


@pytest.fixture(scope="session")
def small_run(small_study, tmp_path_factory):
    """The folder of its finished fit. Copy it before you write to it."""
    folder = tmp_path_factory.mktemp("fitted") / "run"
    fit(small_study, folder, compute=InProcess())
    return folder
