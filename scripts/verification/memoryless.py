"""Synthetic animals that have no memory, and do not move as the model assumes either.

A walk is one complex x + iy in metres for each scheduled time, NaN where the fix was missed.
"""

import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

from rovedist.memory_test import MemoryTest, assess_memory, build_all_strata

Track = NDArray[np.complex128]
Walk = Callable[[Generator, int], Track]
Flaw = Callable[[Generator, Track], Track]
Quality = Callable[[Generator], NDArray[np.float64]]

CELL = 25.0
REFERENCE_KINDS = ("weibull", "lognormal", "bouts", "resting", "centre", "persistent")


@dataclass(frozen=True)
class Landscape:
    """Habitat terms as (term, row, column), with the top left corner at `corner`."""

    terms: NDArray[np.floating]
    corner: complex
    cell: float = CELL

    def __call__(self, points: Track) -> NDArray[np.float64]:
        place = (points - self.corner) / self.cell
        row, col = np.floor(-place.imag).astype(int), np.floor(place.real).astype(int)
        _, rows, cols = self.terms.shape
        inside = (row >= 0) & (row < rows) & (col >= 0) & (col < cols)
        return np.where(inside, self.terms[:, row % rows, col % cols], np.nan).astype(float)


@dataclass(frozen=True)
class Sample:
    """What the test of memory is given of one study."""

    tracks: list[Track]
    cell: float = CELL
    habitat: Landscape | None = None
    interval: float = 6 * 3600.0

    def test(self, seed: int = 0) -> MemoryTest:
        terms = self.habitat and (lambda animal, times, points: self.habitat(points))
        return assess_memory(build_all_strata(self.tracks, self.cell, self.interval, terms, seed))


Kind = Callable[[Generator], Sample]


def _normal(rng: Generator, n: int) -> Track:
    return rng.normal(size=n) + 1j * rng.normal(size=n)


def _headings(rng: Generator, shape: int | tuple[int, ...]) -> Track:
    return np.exp(2j * np.pi * rng.random(shape))


def _wrapped_cauchy(rng: Generator, n: int, concentration: float) -> Track:
    return np.exp(-1j * np.log(concentration) * rng.standard_cauchy(n))


def _spells(rng: Generator, n: int, on: float, off: float) -> NDArray[np.bool_]:
    """Alternating spells of True and False, with these mean lengths."""
    lengths = rng.geometric([1 / on, 1 / off], size=(n, 2)).ravel()
    return np.searchsorted(np.cumsum(lengths), np.arange(n), side="right") % 2 == 0


def diffusive(rng: Generator, n: int, scale: float = 200.0, shape: float = 1.2) -> Track:
    return np.cumsum(scale * rng.weibull(shape, n) * _headings(rng, n))


def levy(rng: Generator, n: int) -> Track:
    return np.cumsum(30 * (1 + rng.pareto(1.1, n)) * _headings(rng, n))


def turning(rng: Generator, n: int, turn: float, concentration: float) -> Track:
    """Turning angles are wrapped Cauchy about `turn`."""
    turns = np.exp(1j * turn) * _wrapped_cauchy(rng, n, concentration)
    return np.cumsum(rng.gamma(2, 90, n) * np.cumprod(turns))


def two_states(rng: Generator, n: int) -> Track:
    """Short steps that reverse, and long ones that persist."""
    encamped = _spells(rng, n, 15, 6)
    turns = np.where(encamped, -_wrapped_cauchy(rng, n, 0.5), _wrapped_cauchy(rng, n, 0.8))
    return np.cumsum(np.where(encamped, 25, 250) * rng.gamma(2, 1, n) * np.cumprod(turns))


def daily(rng: Generator, n: int) -> Track:
    speed = np.resize([400, 60, 3, 3, 30, 250], n)
    return np.cumsum(speed * rng.weibull(1.5, n) * _headings(rng, n))


def ranging(
    rng: Generator, n: int, kept: float = 0.85, momentum: float = 0.0, stretch: float = 1.0
) -> Track:
    """Ornstein-Uhlenbeck, keeping `kept` of its offset each step; with momentum, OUF."""
    path = lfilter([1], np.poly([kept, momentum]), 130 * _normal(rng, n + 100))[100:]
    return (stretch * path.real + 1j * path.imag) * _headings(rng, 1)


def homing(rng: Generator, n: int, concentration: float) -> Track:
    """Headings are wrapped Cauchy about the bearing of one centre, at any distance from it."""
    steps = 200 * rng.weibull(1.3, n) * _wrapped_cauchy(rng, n, concentration)
    path = np.full(n, 100 + 0j)
    for t in range(1, n):
        path[t] = path[t - 1] * (1 - steps[t] / abs(path[t - 1]))
    return path


def central_place(rng: Generator, n: int) -> Track:
    """Is back at one den at every sixth fix."""
    days = np.cumsum(250 * _normal(rng, 6 * n).reshape(n, 6), axis=1)
    return (days - days[:, :1]).ravel()[:n]


def fenced(
    rng: Generator, n: int, radius: float = 600.0, square: bool = False, slides: bool = False
) -> Track:
    """A step across the fence is drawn again, or with `slides` ends on it."""
    path = np.zeros(n, complex)
    steps = iter(np.diff(diffusive(rng, 20 * n + 100)).tolist())
    for t in range(1, n):
        for step in steps:
            end = path[t - 1] + step
            reach = (max(abs(end.real), abs(end.imag)) if square else abs(end)) / radius
            if reach <= 1 or slides:
                path[t] = end / max(reach, 1)
                break
    return path * _headings(rng, 1)


def drifting(rng: Generator, n: int) -> Track:
    return diffusive(rng, n) + 40 * np.arange(n) * _headings(rng, 1)


def migrating(rng: Generator, n: int, distance: float = 20_000) -> Track:
    """Ranges about a centre that moves away, and later back."""
    away = np.interp(np.arange(n) / n, [0.25, 0.3, 0.7, 0.75], [0, 1, 1, 0])
    return ranging(rng, n, kept=0.7) + distance * away * _headings(rng, 1)


def shifting(rng: Generator, n: int) -> Track:
    """Ranges about a centre that itself wanders."""
    return ranging(rng, n, kept=0.6) + diffusive(rng, n, scale=30)


def reflected(rng: Generator, n: int, length: float, width: float) -> Track:
    """Diffusion between the walls of a rectangle."""
    free = diffusive(rng, n)
    x, y = (abs(u % (2 * side) - side) for u, side in ((free.real, length), (free.imag, width)))
    return (x + 1j * y) * _headings(rng, 1)


def from_afar(rng: Generator, n: int) -> Track:
    return ranging(rng, n, kept=0.95) + 8000 * 0.95 ** np.arange(n)


def _switching(kicks: Track, kept: NDArray[np.float64]) -> Track:
    """Keeps a share of its offset from one centre that differs from step to step."""
    path = kicks.copy()
    for t in range(1, len(path)):
        path[t] += kept[t] * path[t - 1]
    return path


def homing_at_night(rng: Generator, n: int) -> Track:
    return _switching(150 * _normal(rng, n), np.resize([0.3, 1, 1, 1], n))


def commuting(rng: Generator, n: int) -> Track:
    """Ranges about one centre by day, and about another by night."""
    return 0.6 * ranging(rng, n, kept=0.3) + np.resize([0, 0, 500, 500], n) * _headings(rng, 1)


def excursions(rng: Generator, n: int) -> Track:
    out = _spells(rng, n, 5, 40)
    return _switching(np.where(out, 400, 80) * _normal(rng, n), np.where(out, 1, 0.4))


def trips(rng: Generator, n: int) -> Track:
    """Goes straight back to one den, once in 20 fixes on average."""
    out = 1.0 * (rng.random(n) > 0.05)
    return _switching(200 * out * _normal(rng, n), out)


def searching(rng: Generator, n: int) -> Track:
    """Area-restricted search: ranges about the spot where each journey ends."""
    settled = _spells(rng, n, 60, 8)
    centres = np.cumsum(400 * ~settled * _normal(rng, n))
    return centres + _switching(60 * settled * _normal(rng, n), np.where(settled, 0.8, 0))


def circuit(rng: Generator, n: int) -> Track:
    """Keeps about 800 m from one centre, as along a lake's shore."""
    return (800 + ranging(rng, n, kept=0.5).real / 2) * np.exp(0.25j * rng.normal(size=n).cumsum())


def dens(rng: Generator, n: int, count: int = 2, days: float = 1.0, apart: float = 500.0) -> Track:
    """Is at a den at every sixth fix, and draws its den anew once in `days` days on average."""
    draws = np.cumsum(rng.random(n) < 1 / days)
    sites = apart * _normal(rng, count)[rng.integers(count, size=n + 1)[draws]]
    return central_place(rng, n) + np.repeat(sites, 6)[:n]


def nearest_den(rng: Generator, n: int, count: int = 6) -> Track:
    """Goes to the nearest of its dens at every fourth fix."""
    sites, path = 400 * _normal(rng, count), 200 * _normal(rng, n)
    for t in range(1, n):
        path[t] = path[t - 1] + path[t] if t % 4 else sites[abs(sites - path[t - 1]).argmin()]
    return path


def seasons(rng: Generator, n: int, apart: float, length: int = 200, kept: float = 0.7) -> Track:
    """Is drawn to each of three centres in turn, for `length` fixes."""
    centres = apart * np.exp(2j * np.pi * (np.arange(n) // length / 3 + rng.random())) / 3**0.5
    return ranging(rng, n, kept) + lfilter([1 - kept], [1, -kept], centres)


def on_trails(rng: Generator, n: int, onward: float = 0.5) -> Track:
    """Walks along three winding loops that meet at one spot, and keeps on with chance `onward`."""
    turns = np.arange(1, 6)[:, None]
    shapes = 350 * _normal(rng, 30).reshape(2, 5, 3) / turns
    directions = np.cumprod(np.where(rng.random(n) < onward, 1, -1))
    along = np.cumsum(0.2 * rng.weibull(1.2, n) * directions)
    loop = (along // (2 * np.pi)).astype(int) % 3
    waves = np.exp(1j * turns * along) - 1
    return (shapes[0][:, loop] * waves + shapes[1][:, loop] * waves.conj()).sum(axis=0)


def on_streets(rng: Generator, n: int, block: int = 300, blocks: int = 6) -> Track:
    """Walks along a square net of trails, `block` metres apart, and picks any at each junction."""
    along = np.cumsum(200 * rng.weibull(1.2, n)) / block
    legs = int(along[-1]) + 2
    free = np.cumsum(1j ** rng.integers(4, size=legs))
    x, y = (
        abs(np.interp(along, np.arange(legs), u) % (2 * blocks) - blocks)
        for u in (free.real, free.imag)
    )
    return block * (x + 1j * y) * _headings(rng, 1)


def winding_trail(rng: Generator, n: int, straight: float) -> Track:
    """Wanders along one trail, which keeps its direction for about `straight` metres."""
    along = np.arange(-30_000, 30_000, 10)
    trail = np.cumsum(10 * np.exp(1j * np.cumsum(rng.normal(0, (20 / straight) ** 0.5, 6000))))
    return np.interp(np.cumsum(200 * rng.weibull(1.1, n) * rng.choice([-1, 1], n)), along, trail)


def river(rng: Generator, n: int) -> Track:
    """Wanders up and down one meandering bank."""
    along = np.arange(-20_000, 20_000, 10)
    bank = np.cumsum(10 * np.exp(1.7j * np.sin(along / 250 + 2 * np.sin(along / 900))))
    return np.interp(5 * ranging(rng, n, kept=0.98).real / 3, along, bank) * _headings(rng, 1)


def by_day_in_dens(rng: Generator, n: int, days: float, count: int = 4) -> Track:
    """Forages about one centre for two fixes, and then lies for two in one of its dens."""
    draws = np.cumsum(rng.random(n) < 1 / days)
    den = np.repeat(300 * _normal(rng, count)[rng.integers(count, size=n + 1)[draws]], 4)[:n]
    return np.where(np.arange(n) % 4 < 2, den, 2 * ranging(rng, n, kept=0.3))


def rounds(rng: Generator, n: int) -> Track:
    """Goes round twelve feeding sites in order, and stays about three fixes at each."""
    return 500 * _normal(rng, 12)[np.cumsum(rng.random(n) < 0.3) % 12] + 30 * _normal(rng, n)


def mixed(rng: Generator, n: int) -> Track:
    """Each animal has its own way of moving and its own scale."""
    walks: list[Walk] = [diffusive, two_states, fenced, partial(ranging, kept=rng.random())]
    return walks[rng.integers(len(walks))](rng, n) * rng.lognormal(0, 0.8)


def rests(rng: Generator, track: Track, still: float, moving: float) -> Track:
    """Pauses the walk for `still` fixes on average, after `moving` fixes on average."""
    return track[np.cumsum(_spells(rng, len(track), moving, still)) - 1]


def gps_error(rng: Generator, track: Track, sd: float = 12.0, tail: float = 1000.0) -> Track:
    """Student's t with `tail` degrees of freedom."""
    return track + sd * _normal(rng, len(track)) / np.sqrt(rng.chisquare(tail, len(track)) / tail)


def lasting_error(rng: Generator, track: Track, sd: float = 17.0, kept: float = 0.7) -> Track:
    """GPS error that is autocorrelated."""
    return track + lfilter([sd * (1 - kept**2) ** 0.5], [1, -kept], _normal(rng, len(track)))


def poor_reception(rng: Generator, track: Track) -> Track:
    """Spells of 120 m of GPS error, among fixes with 8 m."""
    return track + np.where(_spells(rng, len(track), 5, 30), 120, 8) * _normal(rng, len(track))


def wild_fixes(rng: Generator, track: Track, share: float = 0.04, run: int = 1) -> Track:
    """Each error lasts `run` fixes."""
    n = len(track)
    errors = (rng.random(n) < share) * rng.lognormal(6, 0.9, n) * _headings(rng, n)
    return track + np.repeat(errors, run)[:n]


def missed(rng: Generator, track: Track, seen: float = 2.5, unseen: float = 1 / 0.6) -> Track:
    """Runs of these mean lengths. The defaults miss 40% of the fixes independently."""
    return np.where(_spells(rng, len(track), seen, unseen), track, np.nan)


def snapped(track: Track, cell: float) -> Track:
    return cell * (np.floor(track.real / cell) + 1j * np.floor(track.imag / cell) + 0.5 + 0.5j)


def rounded(rng: Generator, track: Track) -> Track:
    """To a thousandth of a degree at 45° north."""
    return 79 * np.round(track.real / 79) + 111j * np.round(track.imag / 111)


def studies(
    walk: Walk, *flaws: Flaw, animals: int = 5, fixes: int = 600, snap: float | None = None
) -> Kind:
    """Studies of one walk, with the flaws applied in order. `snap` moves fixes to cell centres."""

    def draw(rng: Generator) -> Sample:
        tracks = []
        for _ in range(animals):
            track = walk(rng, fixes) + 3000 * _normal(rng, 1)
            for flaw in flaws:
                track = flaw(rng, track)
            tracks.append(snapped(track, snap) if snap else track)
        return Sample(tracks, snap or CELL)

    return draw


def selecting(
    rng: Generator, grain: float, pull: float = 0.0, spread: float = 0.0, error: float = 0.0
) -> Sample:
    """Step selection on two layers with patches `grain` cells wide, among lakes.

    `spread` is the standard deviation of the animals' coefficients. Without GPS `error`, the fixes
    are cell centres.
    """
    animals, fixes, size, options = 5, 600, 256, 40
    fields = [gaussian_filter(rng.normal(size=(size, size)), width) for width in (grain, grain, 6)]
    slope, cover, water = (field / field.std() for field in fields)
    terms = np.where(water > 1.3, np.nan, [slope, cover > 0.5])
    habitat = Landscape(terms, CELL * size / 2 * (-1 + 1j))
    coefficients = rng.normal([[0.8], [1.5]], spread, (2, animals))
    path = np.zeros((fixes + 20, animals), complex)
    for t in range(1, len(path)):
        lengths = 200 * rng.weibull(1.2, (animals, options))
        ends = path[t - 1, :, None] + lengths * _headings(rng, lengths.shape)
        utility = (coefficients[..., None] * habitat(ends)).sum(0) - pull * abs(ends / 1000) ** 2
        utility = np.nan_to_num(utility, nan=-np.inf) + rng.gumbel(size=ends.shape)
        path[t] = ends[np.arange(animals), utility.argmax(1)]
    tracks = [gps_error(rng, one, error) if error else snapped(one, CELL) for one in path[20:].T]
    return Sample(tracks, CELL, habitat)


def _field(rng: Generator, grain: float) -> NDArray[np.float64]:
    """Standard normal noise with patches `grain` cells wide, which repeats beyond its sides."""
    field = gaussian_filter(rng.normal(size=(256, 256)), grain, mode="wrap")
    return field / field.std()


def _patchy(grain: float, strength: float = 1.0) -> Quality:
    return lambda rng: strength * _field(rng, grain)


def _nested_patches(rng: Generator) -> NDArray[np.float64]:
    return 0.7 * (_field(rng, 1) + _field(rng, 3) + _field(rng, 10))


def _few_spots(rng: Generator) -> NDArray[np.float64]:
    return 4.0 * (_field(rng, 1.5) > 2.3)


def _hedges(rng: Generator) -> NDArray[np.float64]:
    return 3.5 * (abs(_field(rng, 10)) < 0.08)


def _lakes(rng: Generator) -> NDArray[np.float64]:
    """Water is shunned, and the land is best at the shore."""
    height = _field(rng, 15)
    return np.where(height < 0, -20, 3 * np.exp(-height / 0.2))


def unmapped(
    rng: Generator,
    quality: Quality,
    centres: Callable[[Generator, int], Track] | None = None,
    maps: int = 1,
    lasts: int = 1,
    persistence: float = 0.0,
    bouts: bool = False,
    animals: int = 5,
    fixes: int = 600,
) -> Sample:
    """Step selection on a map of log `quality` that the test is not given.

    The animals are also drawn to `centres`, one for each fix. Several `maps` take turns, and each
    `lasts` so many fixes. With `bouts`, spells of short steps alternate with spells of long ones.
    """
    qualities, each = [quality(rng) for _ in range(maps)], np.arange(animals)
    origins = 3000 * _normal(rng, animals)
    homes = np.array([centres(rng, fixes) for _ in each]).T + origins if centres else None
    scales = np.array([np.where(_spells(rng, fixes, 10, 10) & bouts, 40, 200) for _ in each]).T
    path, heading = np.tile(origins, (fixes, 1)), np.zeros((animals, 1), complex)
    for t in range(1, fixes):
        headings = _headings(rng, (animals, 60))
        ends = (
            path[t - 1, :, None] + scales[t, :, None] * rng.weibull(1.2, (animals, 60)) * headings
        )
        row, col = (np.floor(it / CELL).astype(int) % 256 for it in (ends.imag, ends.real))
        utility = qualities[t // lasts % maps][row, col] + persistence * (headings * heading).real
        if homes is not None:
            utility -= abs((ends - homes[t, :, None]) / 500) ** 2
        chosen = (utility + rng.gumbel(size=ends.shape)).argmax(1)
        path[t], heading = ends[each, chosen], headings[each, chosen, None].conj()
    return Sample([*path.T])


def _one_centre(rng: Generator, n: int) -> Track:
    return np.zeros(n, complex)


def _three_centres(rng: Generator, n: int) -> Track:
    return 500 * _normal(rng, 3)[3 * np.arange(n) // n]


def flawed(kind: Kind, *flaws: Flaw) -> Kind:
    def draw(rng: Generator) -> Sample:
        sample = kind(rng)
        for flaw in flaws:
            sample = replace(sample, tracks=[flaw(rng, track) for track in sample.tracks])
        return sample

    return draw


_short_rests = partial(rests, still=3, moving=4)
_long_rests = partial(rests, still=40, moving=10)
_tight = partial(ranging, kept=0.1)

KINDS: dict[str, Kind] = {
    "Lévy steps": studies(levy),
    "sharp persistence": studies(partial(turning, turn=0, concentration=0.85)),
    "sharp reversal": studies(partial(turning, turn=np.pi, concentration=0.7)),
    "circling": studies(partial(turning, turn=1.2, concentration=0.7)),
    "two states": studies(two_states, gps_error),
    "daily rhythm": studies(daily, gps_error),
    "long rests": studies(diffusive, _long_rests, gps_error),
    "long rests, wild fixes": studies(diffusive, _long_rests, gps_error, wild_fixes),
    "long rests, heavy-tailed error": studies(
        diffusive, _long_rests, partial(gps_error, sd=20, tail=2.5)
    ),
    "dens, large error": studies(
        diffusive, partial(rests, still=150, moving=15), partial(gps_error, sd=40)
    ),
    "long rests, wild and missed fixes, snapped": studies(
        diffusive, _long_rests, gps_error, wild_fixes, missed, snap=CELL
    ),
    "long rests, autocorrelated error": studies(diffusive, _long_rests, lasting_error),
    "long rests, wild fixes in pairs": studies(
        diffusive, _long_rests, gps_error, partial(wild_fixes, run=2)
    ),
    "dens, large autocorrelated error": studies(
        diffusive, partial(rests, still=100, moving=10), partial(lasting_error, sd=30, kept=0.8)
    ),
    "long rests, wild fixes in threes": studies(
        diffusive, _long_rests, gps_error, partial(wild_fixes, run=3)
    ),
    "long rests, 15% wild fixes": studies(
        diffusive, _long_rests, gps_error, partial(wild_fixes, share=0.15)
    ),
    "tight range, long rests, poor reception": studies(_tight, _long_rests, poor_reception),
    "many wild fixes": studies(partial(diffusive, scale=60), partial(wild_fixes, share=0.15)),
    "weak pull": studies(partial(ranging, kept=0.98)),
    "tight range": studies(_tight),
    "tight range, rests, wild fixes": studies(_tight, _short_rests, gps_error, wild_fixes),
    "tight range, long rests, snapped": studies(_tight, _long_rests, gps_error, snap=CELL),
    "elliptical range": studies(partial(ranging, kept=0.5, stretch=4)),
    "OUF": studies(partial(ranging, kept=0.8, momentum=0.6)),
    "range, long rests": studies(ranging, _long_rests, gps_error),
    "range, fixes missed in runs": studies(ranging, partial(missed, seen=15, unseen=8)),
    "weak constant bias": studies(partial(homing, concentration=0.2)),
    "strong constant bias": studies(partial(homing, concentration=0.7)),
    "constant bias, rests, wild and missed fixes": studies(
        partial(homing, concentration=0.4), _short_rests, gps_error, wild_fixes, missed
    ),
    "one den": studies(central_place, gps_error),
    "one den, irregular returns": studies(trips, gps_error),
    "excursions": studies(excursions),
    "area-restricted search": studies(searching),
    "start far from the centre": studies(from_afar),
    "reflecting square": studies(partial(reflected, length=800, width=800)),
    "reflecting corridor": studies(partial(reflected, length=6000, width=300)),
    "circular fence": studies(fenced),
    "square fence, rests, wild fixes": studies(
        partial(fenced, square=True), _short_rests, gps_error, wild_fixes
    ),
    "sliding along a fence": studies(partial(fenced, slides=True)),
    "small fence, snapped": studies(partial(fenced, radius=250), snap=CELL),
    "wide fence, 2 animals of 2,000 fixes": studies(
        partial(fenced, radius=1500), animals=2, fixes=2000
    ),
    "fence, 20 animals of 100 fixes": studies(fenced, animals=20, fixes=100),
    "drift": studies(drifting, missed),
    "migration": studies(migrating),
    "short migration": studies(partial(migrating, distance=4000)),
    "shifting range": studies(shifting),
    "pull at night": studies(homing_at_night),
    "rounded coordinates": studies(ranging, rounded),
    "coarse cells": studies(partial(diffusive, shape=0.7), gps_error, snap=250.0),
    "range on coarse cells": studies(ranging, _short_rests, gps_error, snap=150.0),
    "coarse habitat": partial(selecting, grain=6),
    "fine habitat in a range": partial(selecting, grain=0.7, pull=2),
    "fine habitat, animals differ, GPS error": partial(
        selecting, grain=1.5, pull=2, spread=0.6, error=8
    ),
    "fine habitat, rests, wild and missed fixes": flawed(
        partial(selecting, grain=1.5, pull=2), _short_rests, gps_error, wild_fixes, missed
    ),
    "animals differ": studies(mixed, gps_error, animals=8),
    "one animal": studies(ranging, _short_rests, gps_error, animals=1),
    "60 animals of 50 fixes": studies(partial(ranging, kept=0.6), animals=60, fixes=50),
    "range, 4 animals of 3,000 fixes": studies(partial(ranging, kept=0.6), animals=4, fixes=3000),
}

_in_range = partial(unmapped, centres=_one_centre)
_thickets = partial(_in_range, quality=_patchy(1.5))

# These have no memory either, but return to fixed places that the test is not told of.
FIXED_PLACES: dict[str, Kind] = {
    **{
        f"withheld habitat, grain of {grain} cells": partial(unmapped, quality=_patchy(grain))
        for grain in (0.5, 1.5, 4, 10)
    },
    "withheld habitat, strong": partial(unmapped, quality=_patchy(3, strength=2)),
    "withheld habitat, all grains": partial(unmapped, quality=_nested_patches),
    "withheld habitat, a few spots": partial(_in_range, quality=_few_spots),
    "withheld habitat among lakes": lambda rng: replace(selecting(rng, 3, pull=2), habitat=None),
    "withheld habitat, 12 animals of 1,200 fixes": partial(_thickets, animals=12, fixes=1200),
    "withheld habitat, persistence": partial(unmapped, quality=_patchy(3), persistence=1.5),
    "withheld habitat, reversal": partial(unmapped, quality=_patchy(3), persistence=-1.5),
    "withheld habitat, bouts": flawed(partial(_thickets, bouts=True), gps_error),
    "withheld habitat, long rests": flawed(_thickets, _long_rests, gps_error),
    "withheld habitat, rests, autocorrelated error": flawed(
        _thickets, partial(rests, still=12, moving=8), partial(lasting_error, sd=25)
    ),
    "withheld habitat, rests, wild and missed fixes": flawed(
        _thickets, _short_rests, gps_error, wild_fixes, missed
    ),
    "withheld habitat, fixes missed in runs": flawed(
        _thickets, partial(missed, seen=40, unseen=20)
    ),
    "withheld habitat by day and by night": partial(_thickets, maps=2, lasts=2),
    "withheld habitat in three seasonal ranges": partial(_thickets, centres=_three_centres),
    "withheld habitat in a shifting range": partial(
        _thickets, centres=partial(diffusive, scale=40)
    ),
    "a lake's shore": studies(circuit),
    "winding shores": partial(unmapped, quality=_lakes),
    "hedges": partial(unmapped, quality=_hedges),
    "a winding trail": studies(partial(winding_trail, straight=1000), gps_error),
    "a tangled trail": studies(partial(winding_trail, straight=300), gps_error),
    "a tangled trail, 2 animals of 3,000 fixes": studies(
        partial(winding_trail, straight=300), gps_error, animals=2, fixes=3000
    ),
    "trails": studies(on_trails, gps_error),
    "trails, mostly onward": studies(partial(on_trails, onward=0.85), gps_error),
    "a net of trails": studies(on_streets, gps_error),
    "a river's bank": studies(river, gps_error),
    "a round of feeding sites": studies(rounds),
    "two dens": studies(dens, gps_error),
    "five dens": studies(partial(dens, count=5), gps_error, missed),
    "the nearest of six dens": studies(nearest_den, gps_error),
    "three dens, each kept for days": studies(partial(dens, count=3, days=8), gps_error),
    "three close dens, each kept for weeks": studies(
        partial(dens, count=3, days=15, apart=150), gps_error
    ),
    "four dens by day": studies(partial(by_day_in_dens, days=1), gps_error),
    "four dens by day, each kept for days": studies(partial(by_day_in_dens, days=5), gps_error),
    "day and night centres": studies(commuting),
    "two ranges 2 km apart": studies(partial(migrating, distance=2000)),
    "three seasonal ranges 3 km apart": studies(partial(seasons, apart=3000)),
    "three seasonal ranges that overlap": studies(partial(seasons, apart=600)),
    "three tight ranges, each used three times": studies(
        partial(seasons, apart=800, length=100, kept=0.3), fixes=900
    ),
}

# No test can tell these from memory: the places that drew the animal lately are still the best.
CONFOUNDED: dict[str, Kind] = {
    "small resources that last 25 days": partial(_in_range, quality=_few_spots, maps=6, lasts=100),
}


def reference_module(name: str) -> ModuleType | None:
    """A script in the folder ROVEDIST_REFERENCE_DATA; None if that is unset."""
    if not (folder := os.environ.get("ROVEDIST_REFERENCE_DATA")):
        return None
    if folder not in sys.path:
        sys.path.append(folder)  # the scripts import each other
    return importlib.import_module(name)


def reference_kinds() -> dict[str, Kind]:
    """The walks of the reference data's memoryless.py, if it is there."""
    module = reference_module("memoryless")
    return {name: studies(module.KINDS[name]) for name in REFERENCE_KINDS} if module else {}
