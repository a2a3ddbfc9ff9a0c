"""A value that holds places reaches a worker through a private file, never in a task."""

import hashlib
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rovedist.errors import RovedistError
from rovedist.store.files import write_bytes


@dataclass(frozen=True)
class PickledFile:
    """A file that holds a pickled value. The digest shows that the driver wrote it."""

    file: str
    digest: str

    def read(self) -> Any:
        content = Path(self.file).read_bytes()
        if hashlib.sha256(content).hexdigest() != self.digest:
            raise RovedistError(f"{self.file} was changed during the command. Run it again.")
        return pickle.loads(content)


def write_pickled(value: Any, path: Path) -> PickledFile:
    """Write a value for workers to read. The caller removes the file."""
    write_bytes(path, content := pickle.dumps(value, protocol=5))
    return PickledFile(str(path.resolve()), hashlib.sha256(content).hexdigest())
