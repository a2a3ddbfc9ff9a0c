"""How the observed steps compare with those that the fitted model predicts one step ahead."""

from dataclasses import dataclass, field

import numpy as np

from rovedist.model.grid import Floats
from rovedist.store.groups import DIAGNOSTICS
from rovedist.store.run import Run


@dataclass(frozen=True)
class Statistic:
    """An observed and a predicted value, and the standard error of their difference."""

    observed: float
    predicted: float
    error: float


@dataclass(frozen=True)
class UsedHabitat:
    """How a band's values are distributed at the ends of observed, predicted and available steps.

    They are kernel densities at `values` on the model's scale, or for a class its share. If the
    model is right, the observed one stays within `margin` of the predicted one.
    """

    band: int
    values: list[float]
    observed: list[float]
    predicted: list[float]
    available: list[float]
    margin: list[float]

    @property
    def excess(self) -> Floats:
        """The observed less the predicted, in margins."""
        return np.subtract(self.observed, self.predicted) / np.clip(self.margin, 1e-12, None)

    @property
    def is_misfit(self) -> bool:
        return bool(np.abs(self.excess).max() > 1)


@dataclass(frozen=True)
class Diagnostics:
    """Statistics of the observed and predicted steps.

    Lengths are in metres. A pair of lists has the observed values and then the predicted ones.
    `statistics` has `mean_step`; `long_steps`, the share beyond the predicted 99% quantile;
    `turning`, the mean cosine; `autocorrelation` at one interval; and `daily_cycle`, that at a day
    less its dip at a shorter lag. One that the data cannot give is left out. `autocorrelation` is
    that of the residual log step lengths, from a lag of one interval. `quantiles` are of step
    lengths, and `turns` are shares by sector, from reversal through straight on and back.
    """

    statistics: dict[str, Statistic]
    quantiles: list[list[float]]
    turns: list[list[float]]
    autocorrelation: list[float]
    habitat: list[UsedHabitat] = field(default_factory=list)


def diagnostics_of(run: Run) -> Diagnostics | None:
    """The run's diagnostics, if they have been computed."""
    if not (stored := run.attributes(DIAGNOSTICS)):
        return None
    statistics = {name: Statistic(**it) for name, it in stored["statistics"].items()}
    habitat = [UsedHabitat(**it) for it in stored.get("habitat", [])]
    return Diagnostics(
        statistics, stored["quantiles"], stored["turns"], stored["autocorrelation"], habitat
    )
