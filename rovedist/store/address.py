"""How a worker finds a run. It opens the store itself, so it can join at any time."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rovedist.model.likelihood import Likelihood
from rovedist.store.run import Run
from rovedist.study.likelihood import block_cache_of


@dataclass(frozen=True)
class Address:
    """Where a run is. The `digest` of its study tells it from an earlier one in the same folder.

    `scratch` is a private folder that the present command removes when it is done, if it has one.
    """

    folder: str
    digest: str
    scratch: Path | None = None
    overlay: Path | None = None

    @classmethod
    def of(cls, run: Run) -> "Address":
        return cls(str(run.folder), run.study_digest, run.journal.folder, run.overlay)


@lru_cache(maxsize=1)
def open_at(address: Address) -> Run:
    """The run, for its study and its arrays. The driver has checked those for damage."""
    return Run(address.folder, checked=None, overlay=address.overlay)


@lru_cache(maxsize=1)
def open_likelihood(address: Address) -> Likelihood:
    study = open_at(address).study
    return Likelihood(study.model, study.tracks, block_cache_of(study), address.scratch)
