"""The slow twin: the model on dense arrays, in logarithms, sharing no code with the package."""

from functools import cache

import numpy as np
from scipy.special import logsumexp


@cache
def _radii():
    points = (np.arange(-500, 501) + 0.5) / 1000
    return np.unique(np.hypot(points[:, None], points), return_counts=True)


class Twin:
    """One animal on a map of habitat scores (NaN without data). `p` has the parameters."""

    def __init__(self, score, p, cell, max_step, max_learning_distance):
        self.score = np.where(np.isnan(score), -np.inf, score)
        self.p, self.cell = p, cell
        self.max_step, self.max_learning_distance = max_step, max_learning_distance
        self.maps = {"reference": np.zeros(score.shape), "working": np.zeros(score.shape)}
        radii, counts = _radii()
        log_f = self._log_density(radii * cell)
        weights = counts * np.exp(log_f - log_f.max())
        self.stay = cell * weights.sum() / (weights / radii).sum()

    def _log_density(self, d):
        return (self.p.step_shape - 1) * np.log(d) - (self.p.step_rate * d) ** self.p.step_shape

    def _distances(self, fix):
        rows, cols = np.indices(self.score.shape)
        return np.hypot((rows - fix[0]) * self.cell, (cols - fix[1]) * self.cell)

    def learn(self, fix):
        """One scheduled time passes; `fix` is (row, column), or None if it was missed."""
        for name, m in self.maps.items():
            rate, decay, falloff = (
                getattr(self.p, f"{name}_{trait}") for trait in ("learning", "decay", "falloff")
            )
            near = np.zeros(m.shape)
            if fix is not None:
                d = self._distances(fix)
                near[d > 0] = np.exp(-falloff * d[d > 0])
                near[d == 0], near[d > self.max_learning_distance] = 1, 0
            room = 1 - m if self.p.learning == "saturating" else 1
            m += near * rate * room - (1 - near) * decay * m

    def log_probabilities(self, fix):
        d = self._distances(fix)
        within = d <= self.max_step
        d[fix] = self.stay
        known = np.maximum(self.maps["reference"] - self.maps["working"], 0)
        logs = self._log_density(d) - np.log(d) + self.score + np.log(self.p.baseline + known)
        logs[~within] = -np.inf
        return logs - logsumexp(logs)

    def logliks(self, fixes):
        """The log-likelihood of each step whose two ends are observed."""
        out = []
        for fix, following in zip(fixes, [*fixes[1:], None], strict=True):
            self.learn(fix)
            if fix is not None and following is not None:
                out.append(self.log_probabilities(fix)[following])
        return np.array(out)
