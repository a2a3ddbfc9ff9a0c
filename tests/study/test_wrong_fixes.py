"""Still collars and spikes, among animals of several sizes, intervals and GPS errors."""

import numpy as np
import pyproj
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rovedist.report.data_summary import data_summary_text
from rovedist.report.figures.overview import overview
from rovedist.study.study_file import TracksTable
from rovedist.study.tracks.filters import filter_fixes
from rovedist.study.tracks.fixes import Fixes


class Species:
    """Hours between fixes, the mean step, and the GPS error along each axis."""

    def __init__(self, traits, seed):
        (self.hours, self.step, self.error), self.rng = traits, np.random.default_rng(seed)

    def fixes(self, days):
        return int(days * 24 / self.hours)

    def walk(self, days, start=0j):
        n = self.fixes(days)
        steps = self.rng.exponential(self.step, n) * np.exp(2j * np.pi * self.rng.random(n))
        return start + np.cumsum(steps)

    def still(self, days, place):
        return np.full(self.fixes(days), place)

    def dropped(self, *tracks):
        """The indices that the first of the tracks loses."""
        animal = np.repeat(range(len(tracks)), [len(track) for track in tracks])
        time = np.concatenate([np.arange(len(track)) for track in tracks]) * self.hours * 3600.0
        places = np.concatenate(tracks)
        x, y = self.rng.normal([places.real, places.imag], self.error)
        fixes = Fixes(["f"], ["a", "b"], 0 * animal, animal, animal, time, x, y, None, [], [])
        filter_fixes(fixes, TracksTable(interval=f"{self.hours}h"))
        return np.flatnonzero(~fixes.kept[animal == 0])


TRAITS = [(0.5, 60, 3), (2, 150, 10), (6, 200, 5), (6, 2000, 30), (12, 800, 15)]
species = st.builds(Species, st.sampled_from(TRAITS), st.integers(0, 1000))
few = settings(max_examples=25)


@few
@given(species, st.integers(7, 60), st.booleans())
def test_a_still_tail_or_head_is_dropped(animal, days, head):
    walk = animal.walk(40)
    track = np.append(walk, animal.still(days, walk[-1]))
    dropped = animal.dropped(track[::-1] if head else track)
    dropped = len(track) - 1 - dropped if head else dropped
    assert len(np.setxor1d(dropped, np.arange(len(walk), len(track)))) <= 4 + animal.fixes(0.25)


@few
@given(species)
def test_a_collar_that_only_lay_still_is_dropped(animal):
    assert len(animal.dropped(animal.still(10, 0j), animal.walk(30))) == animal.fixes(10)


@few
@given(species, st.integers(5, 150))
def test_an_animal_that_leaves_its_den_keeps_every_fix(animal, days):
    autumn = animal.walk(20)
    den, spring = animal.still(days, autumn[-1]), animal.walk(6, autumn[-1])
    assert not len(animal.dropped(np.concatenate([autumn, den, spring])))


@few
@given(species)
def test_a_collar_that_is_fetched_from_a_carcass_to_an_office(animal):
    walk = animal.walk(40)
    after = [animal.still(10, walk[-1]), [2e5], animal.still(5, 6e5)]
    dropped = animal.dropped(np.concatenate([walk, *after]))
    assert abs(len(dropped) - animal.fixes(15) - 1) <= 4 + animal.fixes(0.25)


@few
@given(species, st.lists(st.integers(0, 11), min_size=1, max_size=4, unique=True), st.booleans())
def test_spikes_are_dropped_and_nothing_else(animal, places, pairs):
    track = animal.walk(40)
    wild = np.unique([7 * place + extra for place in places for extra in range(1 + pairs)])
    track[wild] += 800_000j
    assert animal.dropped(track).tolist() == wild.tolist()


@few
@given(species, st.integers(1, 8))
def test_dispersal_and_excursions_stay(animal, stay):
    track = animal.walk(40)
    track[20 : 20 + stay] += 25 * animal.step
    track[50:] += 200j * animal.step
    assert not len(animal.dropped(track))


def test_many_wild_fixes_are_not_taken_for_a_second_animal():
    animal = Species(TRAITS[0], 1)
    track = animal.walk(2)
    track[5::12] += 900_000
    assert animal.dropped(track).tolist() == list(range(5, len(track), 12))


def test_a_bird_that_often_flies_from_its_nest_keeps_its_trips():
    bird = Species((6, 0, 5), 1)
    track = bird.still(40, 0j)
    track[2::5] = 30_000 * np.exp(2j * np.pi * bird.rng.random(32))
    assert not len(bird.dropped(track))


def test_what_is_dropped_is_named_mapped_and_can_be_kept(folder):
    cells = np.cumsum(np.random.default_rng(1).integers(-30, 30, (60, 2)), axis=0).tolist()
    cells[20] = [0, 40_000]
    folder.walk([*cells, *[[300, 300]] * 40])
    study = folder.load()
    assert study.data_summary["dropped"] == {"stationary": 40, "spike": 1}
    text = data_summary_text(study.data_summary)
    assert "a, 2020-01-28 to 2020-02-06: 40 fixes" in text and '["stationary", "spike"]' in text
    figure = overview(study)
    words = [text.get_text() for text in figure.legends[0].get_texts()]
    assert [word.split(" (")[0] for word in words[-2:]] == [
        "dropped: collar lay still",
        "dropped: impossible jump",
    ]
    assert figure.axes[0].lines[-1].get_xdata() == pytest.approx([figure.axes[0].get_xlim()[1]])
    track, *_, mark = figure.axes[0].lines
    assert mark.get_zorder() < track.get_zorder()
    assert folder.load({"keep": "stationary"}).data_summary["dropped"] == {"spike": 1}


def test_a_still_tail_without_times_is_not_counted_as_missed_fixes(folder):
    places = np.cumsum(np.random.default_rng(1).integers(-300, 300, (60, 2)), axis=0).tolist()
    folder.write("\n".join(["x,y", *(f"{x},{y}" for x, y in places), *["4000,4000"] * 40]))
    summary = folder.load().data_summary
    assert (summary["dropped"], summary["fix_rate"]) == ({"stationary": 40}, 1)


def degrees(folder, places):
    rows = [
        f"{name},2020-01-13 {6 * i:02}:00,{lon + i / 100},{lat + i / 100}"
        for name, (lon, lat) in places.items()
        for i in range(4)
    ]
    return folder.write("\n".join(["animal,time,lon,lat", *rows]))


def test_placeholders_are_no_fixes(folder):
    text = (folder.path / degrees(folder, {"a": (15, 45)})).read_text()
    folder.write(f"{text}\na,2020-01-14 00:00,0,90\na,2020-01-14 06:00,999,999")
    assert folder.load({"crs": None}).data_summary["dropped"] == {"placeholder": 2}


@pytest.mark.parametrize("far", [(37, 0), (12, 15), (-60, -10), (-2, 60), (120, 40)])
def test_distances_are_true_at_every_animal(folder, far):
    places = {"Mali": (-2, 15), "Mali too": (-2.2, 15), "far": far}
    degrees(folder, places)
    study = folder.load({"crs": None}, grid={"cell": 100})
    for track, (lon, lat) in zip(study.tracks, places.values(), strict=True):
        true = pyproj.Geod(ellps="WGS84").inv(lon, lat, lon + 0.01, lat + 0.01)[2]
        assert abs(track.positions[1] - track.positions[0]) == pytest.approx(true, rel=0.01)


def test_animals_that_no_map_holds_are_refused(folder):
    degrees(folder, {"Mali": (-2, 15), "Mali too": (-2.2, 15), "Kenya": (37, 0)})
    message = folder.refusal({"crs": None}, grid={"crs": 32630})
    assert "grid.crs" in message and "wrong by 3" in message and "animal Kenya" in message
    degrees(
        folder, {"Mali": (-2, 15), "Alaska": (-150, 65), "Chile": (-72, -45), "Laos": (103, 19)}
    )
    assert "too far apart" in folder.refusal({"crs": None})


@few
@given(species, st.integers(1, 14), st.booleans())
def test_a_short_stay_in_an_office_does_not_make_a_den_of_a_dead_month(animal, office, head):
    walk = animal.walk(40)
    track = np.concatenate([walk, animal.still(30, walk[-1]), np.full(office, walk[-1] + 5000)])
    dropped = animal.dropped(track[::-1] if head else track)
    assert abs(len(dropped) - animal.fixes(30) - office) <= 4 + animal.fixes(0.25)


@pytest.mark.parametrize("share", [0.03, 0.12, 0.4])
def test_a_default_position_is_dropped_however_often_it_comes(share):
    rng, time = np.random.default_rng(1), np.arange(400) * 3600.0
    x, y = np.cumsum(rng.normal(0, 100, (2, 400)), axis=1)
    failed, zeros = rng.random(400) < share, np.zeros(400, int)
    x[failed], y[failed] = 4e5, -2e5
    fixes = Fixes(["f"], ["a"], zeros, np.arange(400), zeros, time, x, y, None, [], [])
    filter_fixes(fixes, TracksTable(interval="1h"))
    assert np.array_equal(~fixes.kept, failed)


def test_an_animal_that_potters_about_a_small_range_is_no_still_collar():
    """Steps of 25 m, half of them from where it was in the last two weeks."""
    lost = 0
    for seed in range(400):
        animal, places = Species((8, 0, 0.1), seed), [0j]
        for _ in range(200):
            back = animal.rng.integers(min(len(places), 40)) * animal.rng.integers(2)
            places.append(places[-1 - back] + complex(*animal.rng.normal(0, 20, 2)))
        lost += len(animal.dropped(np.array(places))) > 0
    assert lost <= 2
