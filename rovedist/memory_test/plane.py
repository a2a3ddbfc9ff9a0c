"""Vectors in the plane, held as complex numbers."""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def dot(a: Points, b: Points | complex) -> Floats:
    return a.real * b.real + a.imag * b.imag


def squared(a: Points) -> Floats:
    """The squared length of each vector."""
    return dot(a, a)


def unit(a: Points) -> Points:
    """The direction of each vector, and zero for a vector that has none."""
    return a / np.maximum(abs(a), 1e-9)
