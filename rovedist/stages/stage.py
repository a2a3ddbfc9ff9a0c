"""A row of the table of stages."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rovedist.fitting.work import Attributes, Work
from rovedist.inference.search import Search
from rovedist.store.manifest import Options
from rovedist.store.run import Run


@dataclass(frozen=True)
class Stage:
    """How one of a run's results is made, and shown as files."""

    name: str
    """That of the result, and of its group in the store."""
    depends: tuple[str, ...]
    """The results that it is made from, as far as the study has such stages."""
    compute: Callable[[Work], Attributes | Search[Attributes]]
    """Stages that are searches have their points evaluated together."""
    command: str = "fit"
    """The command that asks for it. Every command also asks for the stages of `fit`."""
    on_demand: bool = False
    """Whether it is made only for another stage, or for a command that names it."""
    applies: Callable[[Run], bool] = lambda _: True
    options: Callable[[Run], Options] = lambda _: {}
    """All else that the result depends on, as plain JSON values. A command may add to them."""
    files: tuple[str, ...] = ()
    """The names of the files that it may have in the run's folder."""
    write: Callable[[Run, Path], None] = lambda run, folder: None
    """Writes those files from the store into a folder."""
    written_at_once: bool = False
    """Whether its files are written as soon as it is stored, and not only with the report."""
    counted_as: str = ""
    """What the progress bar calls stages that are made side by side with this one."""
