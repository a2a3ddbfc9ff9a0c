"""What lies beneath a forecast's maps: the habitat, coordinates and a boundary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import FigureBase
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, Block, Blocks, Floats, Grid, blocks_of
from rovedist.report.figures.style import label, scale_bar
from rovedist.study.projection import crs_name

Bounds = tuple[float, float, float, float]
"""West, south, east and north."""
Read = Callable[[list[Block]], Blocks]

PIXELS, BATCH = 600, 256
NO_DATA = "0.75"
BOUNDARY: dict[str, Any] = {"color": "k", "lw": 0.8, "ls": "--"}
_HABITAT = LinearSegmentedColormap.from_list("habitat", ["#FFFDF2", "#A3BF7E"]).with_extremes(
    bad=NO_DATA
)


@dataclass(frozen=True)
class Backdrop:
    """A square of `side` metres around (x, y), and how to `read` its habitat scores."""

    x: float
    y: float
    side: float
    grid: Grid
    read: Read

    @classmethod
    def around(cls, bounds: Bounds, side: float, grid: Grid, read: Read) -> "Backdrop":
        return cls((bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2, side, grid, read)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        half = self.side / 2
        return self.x - half, self.x + half, self.y - half, self.y + half

    def sample(self, read: Read) -> Floats:
        """A map's value at each pixel; NaN in the blocks that it lacks."""
        offsets = ((np.arange(PIXELS) + 0.5) / PIXELS - 0.5) * self.side
        rows, cols = map(
            np.ravel, self.grid.cells(*np.meshgrid(self.x + offsets, self.y - offsets))
        )
        image, members = np.full(len(rows), np.nan), blocks_of(rows, cols)
        for first in range(0, len(members), BATCH):
            for block, values in read([*members][first : first + BATCH]).items():
                at = members[block]
                image[at] = values[rows[at] % BLOCK, cols[at] % BLOCK]
        return image.reshape(PIXELS, PIXELS)

    @cached_property
    def scores(self) -> Floats:
        return self.sample(self.read)

    def overlay(self, axes: Axes, colours: NDArray[Any]) -> None:
        axes.imshow(colours, extent=self.extent, interpolation="none")

    def draw(self, axes: Axes, scale: Normalize) -> None:
        """Draw the habitat, and fix the map's limits, with ticks in kilometres."""
        self.overlay(axes, _HABITAT(scale(np.ma.masked_invalid(self.scores)), bytes=True))
        axes.set(xlim=self.extent[:2], ylim=self.extent[2:])
        axes.locator_params(nbins=4, steps=[1, 2, 4, 5, 10])
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda metres, _: f"{metres / 1000:.8g}")
        axes.tick_params(labelsize=6)
        axes.tick_params("y", labelrotation=90)
        axes.spines[:].set_visible(True)
        scale_bar(axes)


def habitat_key(part: FigureBase, beside: Sequence[Axes], maps: Sequence[Backdrop]) -> Normalize:
    """The scale that suits these maps. It gets a colour bar, unless all habitat is alike."""
    scores = np.concatenate([it.scores[np.isfinite(it.scores)] for it in maps])
    low, high = np.quantile(scores, [0.02, 0.98]) if len(scores) else (0.0, 0.0)
    scale = Normalize(low, max(high, low + 1e-6))
    if high > low:
        bar = part.colorbar(ScalarMappable(scale, _HABITAT), ax=beside, shrink=0.6, aspect=30)
        bar.set_ticks([low, high], labels=["poor", "good"], fontsize=7)
        bar.set_label("Habitat, by the fit", labelpad=-12, fontsize=7)
    return scale


def draw_boundary(axes: Axes, boundary: shapely.Geometry | None) -> None:
    for ring in shapely.get_rings(shapely.get_parts(boundary)):
        axes.plot(*ring.xy, **BOUNDARY)


def axes_note(grid: Grid) -> str:
    system = label(crs_name(grid.crs), 60) if grid.crs else "the tracks' own system"
    return f"North is up, and coordinates are kilometres in {system}"
