"""GeoTIFF files go to the disk tile by tile, and are still whole or absent."""

import signal

import numpy as np
import pytest
import rasterio
from rasterio.windows import Window

from rovedist.store import rasters
from rovedist.store.rasters import CACHE_BYTES, new_geotiff

TILE = np.ones((256, 256), np.float32)


def strip(path, tiles):
    corner = rasterio.Affine(25, 0, 0, 0, -25, 0)
    return new_geotiff(path, width=256, height=256 * tiles, transform=corner)


def test_tiles_do_not_wait_in_ram_for_the_end(tmp_path):
    tiles = 3 * CACHE_BYTES // TILE.nbytes
    with strip(tmp_path / "map.tif", tiles) as file:
        for tile in range(tiles):
            file.write(TILE, 1, window=Window(0, 256 * tile, 256, 256))
        assert sum(it.stat().st_size for it in tmp_path.iterdir()) > CACHE_BYTES
    with rasterio.open(tmp_path / "map.tif") as file:
        assert (file.read(1) == 1).all()


def test_a_ctrl_c_while_gdal_writes_is_not_lost(tmp_path, monkeypatch):
    write = rasters._ErrorCollectingFile.write

    def interrupted(self, content):
        signal.raise_signal(signal.SIGINT)
        return write(self, content)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), strip(tmp_path / "map.tif", 1) as file:
            file.write(TILE, 1)
            monkeypatch.setattr(rasters._ErrorCollectingFile, "write", interrupted)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not list(tmp_path.iterdir())
