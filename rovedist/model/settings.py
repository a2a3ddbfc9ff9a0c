"""Which model is fitted, and how."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rovedist.model.parameters import MEMORIES, Learning


@dataclass(frozen=True)
class Settings:
    """Distances are in metres. `fixed` and `bounds` go by flat name, as in `habitat.slope`."""

    max_step: float
    max_learning_distance: float
    learning: Learning = "saturating"
    memories: tuple[str, ...] = MEMORIES
    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    particles: int = 24
    generations: int = 10
