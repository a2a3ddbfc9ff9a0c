"""Values as bytes: their digests, and an encoding that runs no code when it is read."""

import hashlib
import io
import pickle
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

DIGEST_SIZE = 16


class _DigestPickler(pickle.Pickler):
    """A pickler that gives equal values equal bytes, whatever they share or have cached."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            return NotImplemented
        if is_dataclass(value):
            return tuple, ([type(value), *(getattr(value, it.name) for it in fields(value))],)
        if isinstance(value, np.ndarray):
            return tuple, ([value.dtype.str, value.shape, value.tobytes()],)
        return NotImplemented


def digest_of(value: Any) -> bytes:
    """The digest of a value, which must be picklable and hold no set of strings."""
    pickler = _DigestPickler(content := io.BytesIO(), protocol=5)
    pickler.fast = True  # without the memo
    pickler.dump(value)
    return hashlib.blake2b(content.getbuffer(), digest_size=DIGEST_SIZE).digest()


def _array(content: bytes, dtype: str, shape: tuple[int, ...], scalar: bool) -> Any:
    values = np.frombuffer(content, dtype).reshape(shape).copy()
    return values[()] if scalar else values


def _is_plain(kind: Any) -> bool:
    """Whether `kind` is one of rovedist's named tuple or dataclass types."""
    own = isinstance(kind, type) and kind.__module__.startswith("rovedist.")
    return own and (issubclass(kind, tuple) or is_dataclass(kind))


class _Writer(pickle.Pickler):
    """A pickler that refuses what `_Reader` could not read."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            scalar = isinstance(value, np.generic)
            return _array, (value.tobytes(), value.dtype.str, value.shape, scalar)
        if value is _array or _is_plain(value) or _is_plain(type(value)):
            return NotImplemented
        raise TypeError(f"A journal cannot keep {value!r}.")


class _Reader(pickle.Unpickler):
    """An unpickler that calls no function of the file's choice: a run may come from anyone."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name) if module.startswith("rovedist.") else None
        if found is _array or _is_plain(found):
            return found
        raise pickle.UnpicklingError(f"A journal cannot hold {module}.{name}.")


def encode(value: Any) -> bytes:
    """Pickle plain values, containers, arrays, and rovedist's named tuples and dataclasses."""
    _Writer(content := io.BytesIO(), protocol=5).dump(value)
    return content.getvalue()


def decode(content: bytes) -> Any:
    return _Reader(io.BytesIO(content)).load()
