"""The slow twin: the model on dense arrays, in logarithms, sharing no code with the package."""

from functools import cache

import numpy as np
from scipy.special import logsumexp


@cache
def _radii():
    points = (np.arange(-500, 501) + 0.5) / 1000
    return np.unique(np.hypot(points[:, None], points), return_counts=True)


@cache
def _stay(rate, shape, cell):
    radii, counts = _radii()
    log_f = (shape - 1) * np.log(radii * cell) - (rate * radii * cell) ** shape
    weights = counts * np.exp(log_f - log_f.max())
    return cell * weights.sum() / (weights / radii).sum()


class Twin:
    """One animal on a map of habitat scores (NaN without data). `p` has the parameters."""

    def __init__(self, score, p, cell, max_step, max_learning_distance):
        self.score = np.where(np.isnan(score), -np.inf, score)
        self.p, self.cell = p, cell
        self.max_step, self.max_learning_distance = max_step, max_learning_distance
        self.maps = {name: np.zeros(score.shape) for name in ("reference", "working", "lasting")}
        self.stay = _stay(p.step_rate, p.step_shape, cell)

    def _log_density(self, d):
        return (self.p.step_shape - 1) * np.log(d) - (self.p.step_rate * d) ** self.p.step_shape

    def _distances(self, fix):
        rows, cols = np.indices(self.score.shape)
        return np.hypot((rows - fix[0]) * self.cell, (cols - fix[1]) * self.cell)

    def learn(self, fix):
        """One scheduled time passes; `fix` is (row, column), or None if it was missed."""
        for name, m in self.maps.items():
            rate, falloff = getattr(self.p, f"{name}_learning"), getattr(self.p, f"{name}_falloff")
            decay = 0 if name == "lasting" else getattr(self.p, f"{name}_decay")
            near = np.zeros(m.shape)
            if fix is not None:
                d = self._distances(fix)
                near[d > 0] = np.exp(-falloff * d[d > 0])
                near[d == 0], near[d > self.max_learning_distance] = 1, 0
            room = 1 - m if self.p.learning == "saturating" else 1
            m += near * rate * room - (1 - near) * decay * m

    def log_probabilities(self, fix, before=None):
        d = self._distances(fix)
        within = d <= self.max_step
        d[fix] = self.stay
        known = np.maximum(self.maps["reference"] - self.maps["working"], 0) + self.maps["lasting"]
        logs = self._log_density(d) - np.log(d) + self.score + np.log(self.p.baseline + known)
        if self.p.persistence and before not in (None, fix):
            rows, cols = np.indices(self.score.shape)
            last = np.arctan2(fix[0] - before[0], fix[1] - before[1])
            cosine = np.cos(np.arctan2(rows - fix[0], cols - fix[1]) - last)
            cosine[fix] = 0
            logs += self.p.persistence * cosine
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


def changing_logliks(twin, fixes, situation, states=1):
    """(state, time) log-likelihoods, NaN without a step, where `situation(time, state)` gives each
    step its own parameters and map of scores."""
    out = np.full((states, len(fixes)), np.nan)
    for time, fix in enumerate(fixes[:-1]):
        twin.learn(fix)
        for state in range(states if fix and fixes[time + 1] else 0):
            logs = at_step(twin, *situation(time, state)).log_probabilities(
                fix, fixes[time - 1] if time else None
            )
            out[state, time] = logs[fixes[time + 1]]
    return out


def at_step(twin, p, score):
    """With the same memory maps."""
    now = Twin(score, p, twin.cell, twin.max_step, twin.max_learning_distance)
    now.maps = twin.maps
    return now


def hidden_markov(logs, stay):
    """Each step's log-likelihood given those before it, from `changing_logliks` of two states."""
    moves = np.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
    with np.errstate(divide="ignore"):
        chances, out = np.log([1 - stay[1], 1 - stay[0]]) - np.log(2 - sum(stay)), []
        for both in logs.T:
            if not np.isnan(both[0]):
                out.append(logsumexp(chances + both))
                chances = chances + both - out[-1]
            chances = logsumexp(chances[:, None] + np.log(moves), axis=0)
    return np.array(out)
