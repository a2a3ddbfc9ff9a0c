"""The numba code, and the arrays that it takes."""
