"""What each of a run's figures and maps was made from, so that it is made again only if need be.

Files are kept if their inputs, the code, and the files themselves all have the digests on record.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rovedist.store.code_version import code_version
from rovedist.store.files import write_text
from rovedist.store.records import digest_of

MANIFEST = ".rovedist-report.json"
Files = Mapping[str, bytes]
"""Contents by their path within the run's folder."""


def key_of(*inputs: Any) -> str:
    """`inputs` must hold all that some files depend on, but for the version of rovedist."""
    return digest_of((code_version(), inputs)).hex()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Manifest:
    """New files go into `stage`. Without `earlier`, the run's folder, none are kept."""

    def __init__(self, stage: Path, earlier: Path | None):
        self.stage, self._earlier = stage, earlier
        self._known: dict[str, Any] = {}
        self._entries: dict[str, dict[str, str]] = {}
        if earlier:
            try:
                self._known = dict(json.loads((earlier / MANIFEST).read_bytes()))
            except (OSError, ValueError, TypeError):
                self._known = {}

    def keep(self, key: str, names: list[str]) -> Files | None:
        """Those of `names` that were made from these inputs, if they are all there unchanged."""
        entry = self._known.get(key)
        if self._earlier is None or not isinstance(entry, dict):
            return None
        try:
            files = {name: (self._earlier / name).read_bytes() for name in names if name in entry}
        except OSError:
            return None
        if {name: _digest(content) for name, content in files.items()} != entry:
            return None
        self._entries[key] = entry
        return files

    def write(self, key: str, files: Files) -> None:
        for name, content in files.items():
            (self.stage / name).parent.mkdir(mode=0o700, exist_ok=True)
            (self.stage / name).touch(mode=0o600)
            (self.stage / name).write_bytes(content)
        self._entries[key] = {name: _digest(content) for name, content in files.items()}

    def save(self) -> None:
        write_text(self.stage / MANIFEST, json.dumps(self._entries, indent=1, sort_keys=True))
