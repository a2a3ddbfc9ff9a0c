"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from rovedist.model.kernels.code_cache import CodeCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they go without numba's reference counting, which would cost an
# atomic operation per array and call. Of the fast-math flags only fused multiply-add is allowed:
# the kernels rely on NaN and infinity.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
_OPTIONS["no_cfunc_wrapper"] = True


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = CodeCache(function)
    return cast(Function, dispatcher)


def inline_kernel(function: Function) -> Function:
    """Compile a function that only kernels call. Its code is merged into theirs."""
    merged: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**_OPTIONS, **merged)(function))
