"""A figure that has yet to be drawn. Only the process that draws it imports matplotlib."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rovedist.cluster.garbage import SELDOM, collecting
from rovedist.cluster.pool import IMPORTING
from rovedist.store.pickled_file import PickledFile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "pdf")


@dataclass(frozen=True)
class Drawing:
    """A call that draws a figure, which can be sent to a worker.

    `function` names a module of this package and a function in it, such as "maps.tracks_figure".
    Its `arguments` are plain values.
    """

    function: str
    arguments: tuple[Any, ...]

    def draw(self) -> "Figure | None":
        from rovedist.report.figures.style import styled

        module, name = self.function.split(".")
        with styled():
            return getattr(import_module(f"{__package__}.{module}"), name)(*self.arguments)


def render(drawing: PickledFile) -> tuple[bytes, ...]:
    """A worker's task: the figure in each of the FORMATS, or nothing if it has nothing to show."""
    with IMPORTING, collecting(SELDOM):
        from rovedist.report.figures.style import rendered

        figure = drawing.read().draw()
        return rendered(figure) if figure else ()
