"""The settings of a study's search."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Optimiser:
    """The size of the swarm."""

    particles: int = 24
    generations: int = 10
