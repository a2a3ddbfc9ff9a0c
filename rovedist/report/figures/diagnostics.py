"""The figure of observed steps against those predicted one step ahead."""

import numpy as np
from matplotlib.figure import Figure

from rovedist.report.figures import plots
from rovedist.report.figures.style import new_figure
from rovedist.results.diagnostics import Diagnostics


def diagnostics_figure(found: Diagnostics, model: str, interval: float) -> Figure:
    figure = new_figure(2.5)
    lengths, turns, residuals = plots.panels(figure, 3, 3)
    lengths.plot(*found.quantiles[::-1], **plots.line("observed", marked=True))
    lengths.axline((0, 0), slope=1, lw=0.6, **plots.line(model))
    far = 1.05 * max(np.max(found.quantiles), 1)
    lengths.set(title="Quantiles, 5 to 99%", xlim=(0, far), ylim=(0, far))
    lengths.set(xlabel="Predicted step length (m)", ylabel="Observed step length (m)")
    angles = np.linspace(-180, 180, len(found.turns[0]))
    observed, predicted = 100 * np.array(found.turns)
    turns.plot(angles, observed, **plots.line("observed", marked=True))
    turns.plot(angles, predicted, lw=0.6, **plots.line(model))
    plots.label_turning_angles(turns, len(angles) - 1)
    hours = np.arange(1, len(found.autocorrelation) + 1) * interval / 3600
    residuals.plot(hours, found.autocorrelation, **plots.line("observed", marked=len(hours) < 40))
    residuals.axhline(0, lw=0.6, **plots.line(model))
    residuals.set(title="Residual step length", xlabel="Lag (hours)", ylabel="Autocorrelation")
    plots.letter(figure.axes)
    plots.legend(figure, ["observed", model])
    return figure
