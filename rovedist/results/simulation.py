"""What `simulate` found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rovedist.model.grid import Ints
from rovedist.results.misfits import pattern_misfits
from rovedist.results.patterns import Patterns, observed_cells, start_of
from rovedist.store.arrays import array
from rovedist.store.groups import SIMULATIONS
from rovedist.store.run import Run
from rovedist.store.simulated_tracks import SimulatedTracks

OBSERVED = "observed"


@dataclass(frozen=True)
class Simulation:
    """`patterns` has "observed", and the study's models: "memory", "resource_only", "fixed_centre".

    `edge_share` is each model's share of tracks that came to the end of the data, as
    `Terrain.at_end` judges it. `unseen` has the classes, by layer, that lay near the tracks
    and that the fit has no coefficient for.
    """

    runs: int
    seed: int
    patterns: Mapping[str, Patterns]
    edge_share: Mapping[str, float]
    unseen: Mapping[str, list[float]]
    open_edge: bool

    @property
    def misfits(self) -> list[str]:
        """Where the study's own model clearly differs from the data."""
        return [*pattern_misfits(self.patterns[OBSERVED], self.patterns[self.models[0]], self.runs)]

    @property
    def models(self) -> list[str]:
        return list(self.edge_share)

    def to_json(self) -> dict[str, Any]:
        found = {name: patterns.summary() for name, patterns in self.patterns.items()}
        for model, share in self.edge_share.items():
            found[model]["edge_share"] = share
        about = {"runs": self.runs, "seed": self.seed, "unseen_classes": dict(self.unseen)}
        return {**found, **about, "misfits": self.misfits}


def simulation_of(run: Run) -> Simulation | None:
    """The run's simulations, if they have been made."""
    if not (stored := run.attributes(SIMULATIONS)):
        return None
    patterns = {name: Patterns.from_json(it) for name, it in stored["patterns"].items()}
    return Simulation(
        stored["runs"],
        stored["seed"],
        patterns,
        stored["edge_share"],
        stored.get("unseen", {}),
        run.study.model.edge == "open",
    )


def cells_of(run: Run, model: str, replicates: int | None = None) -> Iterator[Ints]:
    """Each animal's (row or column, replicate, time) cells, from where its simulations start.

    `model` may be "observed".
    """
    tracks = run.study.tracks
    if model == OBSERVED:
        return map(observed_cells, tracks)
    cells = array(run.group(SIMULATIONS), f"{run.attributes(SIMULATIONS)['set']}/{model}/cells")
    return SimulatedTracks(run.study, cells).read([*map(start_of, tracks)], replicates)
