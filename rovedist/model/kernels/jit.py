"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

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


class _Typing:
    """numba's typing context, but it looks up each operator's types once and not at each use."""

    def __init__(self, context: Any):
        self._context, self._resolved = (
            context,
            cache(lambda *given: context.resolve_function_type(*given, {})),
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not isinstance(function, numba.types.Function):
            return self._context.resolve_function_type(function, arguments, keywords)
        return self._resolved(function, tuple(arguments))


_typing = cache(_Typing)


class _KernelCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.typingctx = _typing(self.state.typingctx)
        return super().define_pipelines()


class _PartLibrary(JITCodeLibrary):
    """Hands its code to its callers as it is.

    numba would optimise it and make machine code of it, and do so again for each level of callers.
    """

    def _optimize_final_module(self) -> None:
        whole, self._final_module = self._final_module, llvmlite.binding.parse_assembly("")
        for function in whole.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"
        self._shared_module = whole

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)


class _PartCompiler(_KernelCompiler):
    def define_pipelines(self) -> Any:
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), "part")
        return super().define_pipelines()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. Always call it with the same types."""
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, _CACHE
    try:
        options: dict[str, Any] = {"cache": True, "nogil": True, "pipeline_class": _KernelCompiler}
        return cast(Function, numba.njit(**options, **_OPTIONS)(function))
    finally:
        config.CACHE_DIR = users_folder


def part(function: Function) -> Function:
    """Compile a function that only kernels call; it is merged into them."""
    merged: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(pipeline_class=_PartCompiler, **_OPTIONS, **merged)(function))
