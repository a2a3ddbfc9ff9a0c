"""Values as bytes: a digest to find one by, and a form to keep it in that can hold no code."""

import hashlib
import io
import pickle
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

DIGEST_SIZE = 16


class _Describer(pickle.Pickler):
    """Equal values give equal bytes, whichever of their parts are one object or are cached."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            return NotImplemented
        if is_dataclass(value):
            return tuple, ([type(value), *(getattr(value, it.name) for it in fields(value))],)
        if isinstance(value, np.ndarray):
            return tuple, ([value.dtype.str, value.shape, value.tobytes()],)
        return NotImplemented


def digest_of(value: Any) -> bytes:
    """Of anything that can be pickled, and that has no set of strings in it."""
    describer = _Describer(content := io.BytesIO(), protocol=5)
    describer.fast = True  # without the memo
    describer.dump(value)
    return hashlib.blake2b(content.getbuffer(), digest_size=DIGEST_SIZE).digest()


def _array(content: bytes, dtype: str, shape: tuple[int, ...], scalar: bool) -> Any:
    values = np.frombuffer(content, dtype).reshape(shape).copy()
    return values[()] if scalar else values


def _is_plain(kind: Any) -> bool:
    """Whether it is one of rovedist's named tuples or dataclasses."""
    own = isinstance(kind, type) and kind.__module__.startswith("rovedist.")
    return own and (issubclass(kind, tuple) or is_dataclass(kind))


class _Writer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            scalar = isinstance(value, np.generic)
            return _array, (value.tobytes(), value.dtype.str, value.shape, scalar)
        if value is _array or _is_plain(value) or _is_plain(type(value)):
            return NotImplemented
        raise TypeError(f"A journal cannot keep {value!r}.")


class _Reader(pickle.Unpickler):
    """A run may come from someone else, so it can name no function to call."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name) if module.startswith("rovedist.") else None
        if found is _array or _is_plain(found):
            return found
        raise pickle.UnpicklingError(f"A journal cannot hold {module}.{name}.")


def encode(value: Any) -> bytes:
    """Python's plain values and containers, arrays, and rovedist's named tuples and dataclasses."""
    _Writer(content := io.BytesIO(), protocol=5).dump(value)
    return content.getvalue()


def decode(content: bytes) -> Any:
    return _Reader(io.BytesIO(content)).load()
