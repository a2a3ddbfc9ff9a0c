"""No result depends on which pages were in RAM."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from rovedist.errors import RovedistError
from rovedist.model import memory_maps
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import Parameters
from rovedist.model.replay import replay
from rovedist.model.simulator import Simulator
from rovedist.model.stored_pages import StoredPages
from tests.seasons import OPTIONS, Seasons
from tests.worlds import TYPICAL, world

ROAMING = replace(TYPICAL, step_rate=0.001, baseline=0.3, reference_decay=0.001)
LENGTH = 300


@pytest.fixture(scope="module")
def land():
    """One animal that goes to and fro over a map of six blocks square."""
    land = world(1, size=700, length=5, animals=1, max_step=1200.0)
    land.layers[:] = np.nan_to_num(land.layers)
    turns = np.linspace(0, 5 * np.pi, LENGTH)
    cells = (350 + 300 * np.array([np.sin(turns), np.cos(turns)])).astype(int)
    land.fixes = [[None if time % 9 == 7 else tuple(at) for time, at in enumerate(cells.T)]]
    return land


@pytest.fixture
def few_pages(monkeypatch):
    """Call it to have only four pages in RAM. Returns the list of pages that are then read."""

    def limit():
        read, places = StoredPages.read, []
        monkeypatch.setattr(memory_maps, "MOST_PAGES", 4)
        monkeypatch.setattr(StoredPages, "read", lambda it, at: places.append(at) or read(it, at))
        return places

    return limit


def point_of(seasons):
    return Parameters.from_values(seasons.values(ROAMING, 0.2), "saturating")


@pytest.mark.parametrize("options", [(), OPTIONS], ids=["plain", "options"])
def test_the_likelihood_is_the_same_with_few_pages_in_ram(options, land, few_pages, tmp_path):
    seasons = Seasons(land, options)
    likelihood = Likelihood(seasons.spec, seasons.tracks(), seasons.block_cache(), tmp_path)
    whole = likelihood.at(point_of(seasons), gradient=True).animal(0, (0, 170))
    read = few_pages()
    paged = likelihood.at(point_of(seasons), gradient=True).animal(0, (0, 170))
    np.testing.assert_equal(paged, whole)
    assert len(read) > 4 and np.isfinite(whole.steps).all() and not list(tmp_path.iterdir())


def walk(seasons, memory=None):
    (track,) = seasons.tracks()
    simulator = Simulator(seasons.block_cache(), seasons.spec, point_of(seasons), 2 * LENGTH)
    start, rng = (track.rows[-1:], track.cols[-1:]), np.random.default_rng(1)
    return simulator.track(*start, LENGTH, rng, memory, track.conditions)


@pytest.mark.parametrize("options", [(), OPTIONS], ids=["plain", "options"])
def test_a_track_is_the_same_with_few_pages_in_ram(options, land, few_pages):
    seasons = Seasons(land, options)
    likelihood = seasons.likelihood()
    inputs, blocks = likelihood.at(point_of(seasons)).inputs(0), likelihood.track_blocks(0, 7)
    (memory,) = replay(likelihood, inputs, 0, blocks, [LENGTH - 1])
    whole, read = walk(seasons, memory=memory), few_pages()
    np.testing.assert_equal(walk(seasons, memory=memory), whole)
    assert read and not np.array_equal(walk(seasons), whole)


@pytest.mark.parametrize("kind", ["purged", "flipped"])
def test_a_page_that_was_damaged_while_away_is_not_read(kind, tmp_path):
    pages = StoredPages(tmp_path, (2, 2, 500))
    pages.write((1, 0), np.random.default_rng(0).random(500))
    (file,) = tmp_path.rglob("c.1.0.0")
    content = bytearray(file.read_bytes())
    content[2000] ^= 1
    file.write_bytes(content) if kind == "flipped" else shutil.rmtree(file.parent)
    with pytest.raises(RovedistError, match="changed or removed"):
        pages.read((1, 0))
