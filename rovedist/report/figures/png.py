"""A picture as a PNG file.

matplotlib's writer tries five filters on each row. A figure is mostly flat colour, and without any
filter it compresses three times as fast, to a smaller file.
"""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

_INCH = 0.0254


def _chunk(kind: bytes, content: bytes) -> bytes:
    checksum = zlib.crc32(content, zlib.crc32(kind))
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)


def png_of(pixels: NDArray[np.uint8], dpi: float) -> bytes:
    """`pixels` are (row, column, channel), of which red, green and blue are kept."""
    (height, width, _), per_metre = pixels.shape, round(dpi / _INCH)
    rows = np.zeros((height, 1 + 3 * width), np.uint8)  # each starts with its filter
    for channel in range(3):
        rows[:, 1 + channel :: 3] = pixels[..., channel]
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            _chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)),
            _chunk(b"pHYs", struct.pack(">IIB", per_metre, per_metre, 1)),
            _chunk(b"IDAT", zlib.compress(rows.data, 3)),
            _chunk(b"IEND", b""),
        ]
    )
