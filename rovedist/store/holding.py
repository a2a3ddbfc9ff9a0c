"""Taking hold of a run to write to it: making it, checking it, and bringing it up to date."""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import zarr
from zarr.storage import LocalStore

from rovedist.errors import InputError
from rovedist.store.arrays import remove_partial_chunks
from rovedist.store.checksums import LIST, adopt
from rovedist.store.damage import faults_of, is_vital, notice, part_of
from rovedist.store.files import staged, sweep
from rovedist.store.fingerprint import fingerprint
from rovedist.store.format_1 import unreadable_parts
from rovedist.store.lock import exclusive
from rovedist.store.metadata import STORE
from rovedist.store.run import DEFAULT_SEED, Run, versions
from rovedist.store.studies import write_positions, write_study
from rovedist.store.writers import OneWriterStore
from rovedist.study.study import Study

OUTPUTS = (
    *("params.toml", "estimates.csv", "result.json", "comparison.csv", "patterns.json"),
    *("simulated-memory.csv", "simulated-resource-only.csv", "simulated-fixed-centre.csv"),
    *("model-estimates.csv", "regularised-fixes.csv", "states.csv"),
    *("by-animal.csv", "between-animals.csv", "held-out.csv", "hindcast.csv", "later-fixes.csv"),
    *("posterior.csv", "posterior.json", "posterior.nc", "animal-effects.csv"),
    *("scale.csv", "scale"),
    *("report.html", "figures", "maps", "outdated", "cluster"),
)
"""What commands write in a run's folder. A new run needs these names to be free."""
PACKAGES = ("rovedist", "numpy", "scipy", "numba", "zarr", "dask", "distributed", "rasterio")
Say = Callable[[str], None]


def _create(folder: Path, study: Study, digests: dict[str, str], seed: int) -> None:
    """Build the store under another name, so that a killed driver leaves none or a whole one."""
    provenance = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {package: version(package) for package in PACKAGES},
    }
    attributes = versions(digests) | {
        "seed": seed,
        "inputs": study.inputs and study.inputs.digest(),
    }
    with staged(folder) as stage:
        (stage / STORE).mkdir(mode=0o700)
        root = zarr.create_group(
            OneWriterStore(LocalStore(stage / STORE)),
            attributes=attributes | {"provenance": provenance},
        )
        write_study(root.create_group("study"), study)
        adopt(stage / STORE)


def _writable(folder: Path, say: Say) -> Run:
    """In the present format, without its damaged parts and what a killed command left."""
    store = folder.resolve() / STORE
    faults = faults_of(store, lambda key: not is_vital(key))
    faults = unreadable_parts(Run(folder, checked=None)) | faults
    remove_partial_chunks(store)
    if not (store / LIST).exists():
        adopt(store)
    sweep((store / LIST).parent, held=True)
    run = Run(folder, writable=True, checked=None)
    if faults:
        say(notice(store, faults))
        run.lost = set(map(part_of, faults))
        run.lost |= {*run.model_paths()} if "models" in run.lost else set()
        for part in run.lost:
            run.discard(part)
    run.migrate()
    return run


@contextmanager
def hold(folder: Path | str, say: Say = lambda _: None) -> Iterator[Run]:
    """An existing run, to write to."""
    folder = Run(folder, checked=is_vital).folder
    with exclusive(folder):
        yield _writable(folder, say)


@contextmanager
def claim(
    folder: Path | str, study: Study, seed: int | None, say: Say = lambda _: None
) -> Iterator[Run]:
    """The run of this study, to write to: a new one, or the one that is there if it is the same."""
    folder, digests = Path(folder), fingerprint(study)
    if not (folder / STORE).exists() and (taken := [n for n in OUTPUTS if (folder / n).exists()]):
        raise InputError(
            f"{folder} is not a run, and its {taken[0]} would be overwritten. Choose another --out."
        )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with exclusive(folder):
        if not (folder / STORE).exists():
            _create(folder, study, digests, DEFAULT_SEED if seed is None else seed)
        run = Run(folder, checked=is_vital)
        changed = [part for part, digest in digests.items() if digest != run.fingerprint[part]]
        if seed not in (None, run.seed):
            changed.append(f"seed (it was {run.seed})")
        if changed:
            raise InputError(
                f"{folder} holds a run that differs from this one in its {' and '.join(changed)}. "
                "It is left as it is: choose another --out, or undo the change to go on with it."
            )
        run = _writable(folder, say)
        if run.notes("study")["sources"] != study.sources:  # the layers' files have moved
            run.note("study", sources=dict(study.sources))
        if not run.notes("study").get("has_positions"):
            write_positions(run.root.require_group("study"), study)
        run.forget_study()
        yield run
