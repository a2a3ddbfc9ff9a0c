"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba

import rovedist

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they go without numba's reference counting, which would cost an
# atomic operation per array and call. Of the fast-math flags only fused multiply-add is allowed:
# the kernels rely on NaN and infinity.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
_OPTIONS["no_cfunc_wrapper"] = True


def cache_folder() -> Path:
    """A folder for this version of the kernels on this type of processor.

    numba does not notice a change to a callee in another file, and writes its index without a
    lock. With one folder per source and processor, and one signature per kernel, processes that
    race in a shared home folder all write the same thing.
    """
    digest = hashlib.sha256()
    package = Path(rovedist.__file__).parent
    for source in sorted(package.rglob("*.py")):
        # Machine code also holds the constants that kernels import from the rest of the model.
        if source.is_relative_to(package / "model") or __name__.encode() in source.read_bytes():
            digest.update(source.read_bytes())
    processor = llvmlite.binding.get_host_cpu_name(), numba.core.codegen.get_host_cpu_features()
    overrides = numba.config.CPU_NAME, numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    digest.update(repr((numba.__version__, processor, overrides)).encode())
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rovedist"
    return Path(os.environ.get("NUMBA_CACHE_DIR") or home) / digest.hexdigest()[:16]


_CACHE = str(cache_folder())


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. Always call it with the same types."""
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, _CACHE
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    finally:
        config.CACHE_DIR = users_folder


def inline_kernel(function: Function) -> Function:
    """Compile a function that only kernels call. Its code is merged into theirs."""
    merged: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**_OPTIONS, **merged)(function))
