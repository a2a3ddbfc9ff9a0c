"""The kernels' machine code on disk, so that they are compiled once and not in every process.

numba's own cache does not notice a change to a callee in another file, aborts the process on a
damaged file, fails the call if it cannot write, and loads whatever another user left in its folder.
Here a file is named by a digest of all that its code was made from, and carries a checksum. One
that is missing, damaged or not the user's own is compiled again.

This uses private parts of numba: a dispatcher's `_cache`, `_reduce` and `_rebuild` of a
CompileResult, and a code generator's `magic_tuple`. tests/model/test_code_cache.py covers them.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

import rovedist
from rovedist.progress import announce_compilation

_USER = os.geteuid() if sys.platform != "win32" else None
"""None on Windows, which has no such owners, and gives each user a private temporary folder."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _source_digest() -> str:
    """A digest of the files with kernels, and of the model, whose constants they compile in."""
    digest = hashlib.sha256()
    package = Path(rovedist.__file__).parent
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if path.is_relative_to(package / "model") or b"rovedist.model.kernels" in source:
            digest.update(source)
    return digest.hexdigest()


_SOURCE = _source_digest()
"""Taken at import, since the files may be upgraded while this process runs."""


def _folders() -> Iterator[Path]:
    """The folders that may keep this version's machine code, in order of preference."""
    name = f"kernels-{_USER}-{_SOURCE[:16]}"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen) / name
    else:
        with suppress(RuntimeError):  # the user has no home
            caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
            yield Path(caches) / "rovedist" / name
    with suppress(FileNotFoundError):  # nor is there a temporary folder
        yield Path(tempfile.gettempdir()) / f"rovedist-{name}"


def _require_private(status: os.stat_result) -> None:
    """Raise a PermissionError if another user could have written this file or folder."""
    if _USER is not None and (status.st_uid != _USER or status.st_mode & 0o022):
        raise PermissionError("Other users can write there.")


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _read(name: str) -> bytes | None:
    """The content of the first private and undamaged file of this name, if there is one."""
    for folder in _folders():
        with suppress(OSError):
            _require_private(folder.lstat())
            with (folder / name).open("rb") as file:
                _require_private(os.fstat(file.fileno()))  # the folder may have been swapped since
                checksum, code = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == _checksum(name, code):
                return code
    return None


def _write(name: str, code: bytes) -> None:
    """Store the code in the first private folder that has room for it, if there is one."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _require_private(folder.lstat())
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                partial = Path(scratch) / name
                partial.touch(mode=0o600)
                partial.write_bytes(_checksum(name, code) + code)
                partial.replace(folder / name)
            return


class CodeCache(NullCache):
    """Loads and saves the machine code of one kernel: a file for each set of argument types."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        """The stored code, or None, upon which numba compiles it and calls `save_overload`."""
        context.refresh()
        code = _read(self._file_name(signature, context))
        if code is None:
            announce_compilation()
            return None
        return CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # those are addresses in this process
            _write(self._file_name(signature, compiled.target_context), dumps(compiled._reduce()))

    def _file_name(self, signature: Any, context: Any) -> str:
        function, config = self._function, vars(numba.config)
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        made_from = (
            (_SOURCE, function.__module__, function.__qualname__, function.__code__.co_firstlineno),
            (function.__code__.co_code, dumps(closure), str(signature)),
            (sys.version, np.__version__, numba.__version__, llvmlite.__version__),
            (context.codegen().magic_tuple(), config["BOUNDSCHECK"], config["OPT"]),
        )
        return f"{function.__name__}-{hashlib.sha256(repr(made_from).encode()).hexdigest()[:32]}"
