"""Synthetic animals that have no memory, and do not move as the model assumes either.

A walk is one complex x + iy in metres for each scheduled time, NaN where the fix was missed.
"""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter

Track = NDArray[np.complex128]
Walk = Callable[[Generator, int], Track]
Flaw = Callable[[Generator, Track], Track]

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

    @property
    def terms(self):
        """The habitat as the test takes it, for any animal and time."""
        return self.habitat and (lambda animal, times, points: self.habitat(points))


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


def two_dens(rng: Generator, n: int) -> Track:
    """Is at either of two dens at every sixth fix."""
    return central_place(rng, n) + 700 * np.repeat(rng.integers(2, size=n), 6)[:n]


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

# These have no memory either, but return to fixed places that the test is not told of.
CONFOUNDED: dict[str, Kind] = {
    "habitat withheld": lambda rng: replace(selecting(rng, grain=3, pull=2), habitat=None),
    "a lake's shore": studies(circuit),
    "two dens": studies(two_dens, gps_error),
    "day and night centres": studies(commuting),
    "two ranges 2 km apart": studies(partial(migrating, distance=2000)),
}


def reference_kinds() -> dict[str, Kind]:
    """The walks of memoryless.py in the folder ROVEDIST_REFERENCE_DATA; none if that is unset."""
    folder = os.environ.get("ROVEDIST_REFERENCE_DATA")
    if not folder:
        return {}
    spec = importlib.util.spec_from_file_location("reference_walks", Path(folder, "memoryless.py"))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return {name: studies(module.KINDS[name]) for name in REFERENCE_KINDS}
