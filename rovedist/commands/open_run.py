"""A run as DataFrames and figures, for a notebook."""

import html
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure

from rovedist.errors import InputError, RovedistError
from rovedist.report import maps
from rovedist.report.estimates import parameters_table
from rovedist.report.figures.gallery import figures_of
from rovedist.results import tables
from rovedist.results.comparison import comparison_of, fits_of
from rovedist.results.contents import contents_of
from rovedist.results.population import population_of
from rovedist.store.groups import COMPARISON, OPTIMUM, SIMULATIONS
from rovedist.store.opening import open_for_reading
from rovedist.store.run import Run
from rovedist.store.track_memory import memory_dataset

if TYPE_CHECKING:
    import xarray


class OpenRun:
    """A run's tables and figures when it was opened. A table is None until its command has run."""

    def __init__(self, run: Run):
        self._run, self._contents = run, contents_of(run)
        self.folder, self.study, self.result = run.folder, run.study, self._contents.result

    @property
    def estimates(self) -> pd.DataFrame | None:
        return self.result and tables.estimates(self.result).frame()

    @property
    def responses(self) -> pd.DataFrame | None:
        return self.result and tables.responses(self.result).frame()

    @property
    def model_estimates(self) -> pd.DataFrame | None:
        """The parameters of the full model and of each reduced one that has been fitted."""
        return self.result and tables.model_estimates(fits_of(self._run)).frame()

    @property
    def fixes(self) -> pd.DataFrame:
        return self.study.fixes

    @property
    def states(self) -> pd.DataFrame | None:
        """As `states.csv`; None unless the fit has two states."""
        return tables.states(self._run)

    @property
    def comparison(self) -> pd.DataFrame | None:
        if self.result is None or COMPARISON not in self._run.results:
            return None
        return tables.comparison(comparison_of(self._run)).frame()

    @cached_property
    def simulations(self) -> pd.DataFrame | None:
        found = self._contents.simulation
        if found and not self._run.is_intact(SIMULATIONS):
            raise RovedistError(f"{self.folder} has other simulations now. Open the run again.")
        return found and tables.simulated_tracks(self._run, found)

    @property
    def held_out(self) -> pd.DataFrame | None:
        found = self._contents.validation
        return found and tables.held_out(found).frame()

    @property
    def by_animal(self) -> pd.DataFrame | None:
        found = self._contents.validation
        return found and tables.by_animal(found).frame()

    @property
    def hindcast(self) -> pd.DataFrame | None:
        found = self._contents.validation and self._contents.validation.hindcast
        return tables.hindcast(found).frame() if found else None

    @property
    def posterior(self) -> pd.DataFrame | None:
        found = self._contents.posterior
        return found and tables.posterior(found, population_of(self._run)).frame()

    @property
    def figures(self) -> list[str]:
        """The names that `figure` takes."""
        return list(figures_of(self._contents, lambda: None))

    def figure(self, name: str) -> Figure:
        """One of the report's figures, to show, change or save."""

        def preference() -> maps.Blocks | None:
            if self.result is None or not self.study.terms:
                return None
            return maps.preference(self.study, self.result.fit.parameters)

        drawing = figures_of(self._contents, preference).get(name)
        if figure := drawing and drawing().draw():
            return figure
        raise InputError(f"This run has no figure {name!r}. Choose from {', '.join(self.figures)}.")

    def memory(self, animal: str) -> "xarray.Dataset":
        """An animal's `reference`, `working` and any `lasting` memory at each fix, lazily."""
        names = [track.animal for track in self.study.tracks]
        if str(animal) not in names:
            raise InputError(f"The run has no animal {animal!r}. Choose from {', '.join(names)}.")
        if OPTIMUM not in self._run.results:
            raise InputError(
                f"The fit in {self.folder} has not finished, so it has no memory maps."
            )
        return memory_dataset(self._run, names.index(str(animal)))

    def _summary(self) -> list[str]:
        verdict = self.result.verdict if self.result else ["The fit has not finished."]
        size = f"{len(self.study.tracks)} animals, {self.study.n_steps:,} steps"
        return [f"Run {self.folder.name}: {size}.", *verdict]

    def __repr__(self) -> str:
        return "\n".join(self._summary())

    def _repr_html_(self) -> str:
        text = "<p>" + "<br>".join(map(html.escape, self._summary())) + "</p>"
        if self.result is None:
            return text
        header, *rows = parameters_table(self.result)
        return text + pd.DataFrame(rows, columns=header).to_html(index=False, max_rows=30)


def open_run(path: Path | str) -> OpenRun:
    """Open a run, finished or not. Nothing is computed or written."""
    return OpenRun(open_for_reading(path))
