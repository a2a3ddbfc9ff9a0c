"""The model's parameters, their domains and the constraints between them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rovedist.errors import InputError

Learning = Literal["saturating", "linear"]
MEMORIES = ("reference", "working")
TRAITS = ("learning", "decay", "falloff")
NAMES = (
    "step_rate",
    "step_shape",
    "baseline",
    *(f"{memory}_{trait}" for memory in MEMORIES for trait in TRAITS),
)
HABITAT = "habitat."
"""Prefix of a habitat coefficient's name, as in `habitat.slope^2`."""

ORDERED = (
    ("working_learning", "reference_learning"),
    ("reference_decay", "working_decay"),
    ("reference_falloff", "working_falloff"),
)
"""(smaller, larger) pairs. They keep reference memory at or above working memory."""

MAX_COEFFICIENT = 1e6
MAX_CONTRAST = 1e9
"""Largest learning rate over baseline at which the memories can be subtracted accurately."""


@dataclass(frozen=True)
class Parameters:
    """One point of the model. A memory whose learning rate is 0 is absent.

    `step_rate` and the falloffs are per metre; learning and decay rates are per interval.
    `habitat` maps a term's name to its coefficient, and a term that is left out is 0.
    """

    step_rate: float
    step_shape: float
    baseline: float = 1.0
    reference_learning: float = 0.0
    reference_decay: float = 0.0
    reference_falloff: float = math.inf
    working_learning: float = 0.0
    working_decay: float = 1.0
    working_falloff: float = math.inf
    habitat: Mapping[str, float] = field(default_factory=dict)
    learning: Learning = "saturating"

    @classmethod
    def from_values(cls, values: Mapping[str, float], learning: Learning) -> "Parameters":
        """From flat names such as `step_rate` and `habitat.slope`."""
        plain = {name: float(values[name]) for name in NAMES if name in values}
        habitat = {
            name.removeprefix(HABITAT): float(value)
            for name, value in values.items()
            if name.startswith(HABITAT)
        }
        return cls(**plain, habitat=habitat, learning=learning)

    def values(self) -> dict[str, float]:
        """The flat names and values, without those of an absent memory."""
        absent = tuple(memory for memory in MEMORIES if not self.memory(memory)[0])
        plain = {name: getattr(self, name) for name in NAMES if not name.startswith(absent)}
        return plain | {HABITAT + term: value for term, value in self.habitat.items()}

    def memory(self, memory: str) -> tuple[float, float, float]:
        """The learning rate, decay rate and falloff of "reference" or "working" memory."""
        learning, decay, falloff = (getattr(self, f"{memory}_{trait}") for trait in TRAITS)
        return learning, decay, falloff

    def check(self, terms: Sequence[str]) -> None:
        """Raise an InputError that lists each value which the model cannot take."""
        values = {name: getattr(self, name) for name in NAMES} | self.values()
        found = [domain_error(name, value, self.learning, terms) for name, value in values.items()]
        if self.working_learning > 0:
            found += [
                f"{smaller} must not exceed {larger}, or working memory could outweigh "
                "reference memory"
                for smaller, larger in ORDERED
                if values[smaller] > values[larger]
            ]
        if self.reference_learning > MAX_CONTRAST * self.baseline > 0:
            found.append(f"reference_learning must not exceed {MAX_CONTRAST:g} times baseline")
        if any(found):
            raise InputError("\n".join(filter(None, found)))


def domain(name: str, learning: Learning) -> tuple[float, float]:
    """The smallest and largest value that a parameter can take."""
    if name.startswith(HABITAT):
        return -MAX_COEFFICIENT, MAX_COEFFICIENT
    if name.endswith("_learning"):
        return 0.0, 1.0 if learning == "saturating" else MAX_CONTRAST
    if name.endswith("_decay"):
        return 0.0, 1.0
    if name.endswith("_falloff"):
        return 0.0, math.inf
    return {"step_rate": (0.0, 1e3), "step_shape": (0.01, 20.0), "baseline": (1e-12, 1e12)}[name]


def domain_error(name: str, value: float, learning: Learning, terms: Sequence[str]) -> str | None:
    """Why `name` cannot take `value` in a study with these habitat terms, if it cannot."""
    known = [*NAMES, *(HABITAT + term for term in terms)]
    if name not in known:
        return f"{name} is not a parameter of this study; choose from {', '.join(known)}"
    low, high = domain(name, learning)
    if not low <= value <= high:
        return f"{name} is {value:g}, but must lie between {low:g} and {high:g}"
    return None
