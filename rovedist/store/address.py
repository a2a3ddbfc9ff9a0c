"""How a worker finds a run. It opens the store itself, so it can join at any time."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rovedist.model.likelihood import Likelihood
from rovedist.store.run import Run
from rovedist.study.likelihood import block_cache_of


@dataclass(frozen=True)
class Address:
    """The digest tells a run from an earlier one in its folder, and from its own earlier state.

    `checkpoints` is the folder in which workers save the present command's work, if it has one.
    """

    folder: str
    digest: str
    checkpoints: Path | None = None

    @classmethod
    def of(cls, run: Run) -> "Address":
        state = json.dumps([dict(run.root.attrs), run.notes("study")], sort_keys=True)
        digest = hashlib.sha256(state.encode()).hexdigest()[:24]
        return cls(str(run.folder), digest, run.journal.folder)


@lru_cache(maxsize=1)
def open_at(address: Address) -> Run:
    return Run(address.folder, checked=None)  # the driver has done that


@lru_cache(maxsize=1)
def open_likelihood(address: Address) -> Likelihood:
    study = open_at(address).study
    return Likelihood(study.model, study.tracks, block_cache_of(study), address.checkpoints)
