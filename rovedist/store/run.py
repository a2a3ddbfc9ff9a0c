"""A run: a folder with one study, and all that has been computed from it, in `run.zarr`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import zarr

from rovedist.errors import InputError
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FULL
from rovedist.store.damage import any_file
from rovedist.store.groups import BURN_IN, FIT, INPUTS, INTERVALS, MEMORY_CHOICE, STUDY, model_path
from rovedist.store.journal import Journal, open_journal
from rovedist.store.manifest import Records, digest_of_json
from rovedist.store.metadata import Metadata
from rovedist.store.migrations import migrated
from rovedist.store.studies import read_study, with_stored_inputs
from rovedist.study.study import Study

DEFAULT_SEED = 1


class Run(Metadata):
    """An existing run, to read. `writing` has the functions that add to one.

    `lost` has the damaged results that were dropped when it was opened for writing. `journal`
    keeps nothing until a command is `resuming`.
    """

    def __init__(
        self,
        folder: Path | str,
        checked: Callable[[str], bool] | None = any_file,
        overlay: Path | None = None,
    ):
        super().__init__(folder, checked, overlay)
        self.lost: Records = {}
        self.journal = Journal()
        self.first_version: int = self.root.get("migrated_from", self.version)
        self.seed: int = self.root["seed"]
        self.provenance: dict[str, Any] = self.root["provenance"]
        self._studies: dict[str, Study] = {}

    def group(self, name: str) -> zarr.Group:
        """A result's arrays."""
        return zarr.open_group(self.path(name), mode="r", zarr_format=3, use_consolidated=False)

    def attributes(self, name: str) -> dict[str, Any]:
        """A current result's attributes, in the present format; empty if there is none."""
        stored = self.stored_attributes(name)
        return stored and migrated(self.first_version, name, stored, lambda: self.first_study)

    @cached_property
    def first_study(self) -> Study:
        """The study that the run was made with."""
        return read_study(self.group(STUDY), self.attributes(STUDY))

    def _digest_of(self, *names: str) -> str:
        results = self.results
        return digest_of_json([results[name].digest for name in names if name in results])

    @property
    def likelihood_digest(self) -> str:
        """Of all that a point's log-likelihood depends on."""
        return self._digest_of(STUDY, BURN_IN)

    @property
    def study_digest(self) -> str:
        """Of `study`, which also says where its files are and which memories are fitted."""
        return self.likelihood_digest + self._digest_of(INPUTS, MEMORY_CHOICE)

    @property
    def study(self) -> Study:
        """The study with its files where they were last seen, and with the fit's choices."""
        if (digest := self.study_digest) not in self._studies:
            study = self.first_study
            if inputs := self.attributes(INPUTS):
                study = with_stored_inputs(study, self.group(INPUTS), inputs)
            if burn_in := self.attributes(BURN_IN):
                study = study.with_burn_in(burn_in["intervals"])
            if choice := self.attributes(MEMORY_CHOICE):
                study = study.with_memories(choice["memories"])
            self._studies = {digest: study}
        return self._studies[digest]

    @contextmanager
    def resuming(self, command: str, folder: Path | None = None) -> Iterator[None]:
        """Keep a command's journal in a folder that this process holds: by default the run's.

        If a journal is being kept already, that one serves.
        """
        if self.journal.folder:
            yield
            return
        try:
            with open_journal(folder or self.folder, command) as self.journal:
                yield
        finally:
            self.journal = Journal()

    def fit(self, model: str = FULL) -> Fit | None:
        """A model's finished fit."""
        stored = self.attributes(model_path(model)).get("fit")
        return stored and Fit.from_json(self.attributes(INTERVALS).get(model, stored))

    def finished_fit(self) -> Fit:
        """The full model's fit, or an InputError if there is none yet."""
        fit = self.fit()
        if fit is None:
            raise InputError(
                f"The fit in {self.folder} has not finished. Run `rovedist fit STUDY --out "
                f"{self.folder}` again, which goes on where it stopped."
            )
        return fit

    def refuse_if_unfinished(self) -> None:
        """A fit that was lost to damage counts as finished, since it is computed again."""
        if FIT not in self.records | self.lost:
            self.finished_fit()
