import numpy as np
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

from rovedist.model.grid import BLOCK, Grid
from rovedist.report.figures.view import View
from rovedist.report.geotiff import write_geotiff

GRID = Grid(4_300_010.0, 3_000_020.0, 25.0, 10, 10, "EPSG:3035")


def numbered(blocks):
    """Each cell holds a number that tells its row and column."""
    rows, cols = np.indices((BLOCK, BLOCK))
    return {(i, j): (rows + i * BLOCK) * 1000.0 + cols + j * BLOCK for i, j in blocks}


blocks = st.sets(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=4)


@settings(max_examples=15)
@given(blocks)
def test_a_geotiff_has_each_cell_at_its_coordinates(tmp_path_factory, blocks):
    path = tmp_path_factory.mktemp("tif") / "map.tif"
    write_geotiff(path, GRID, numbered(blocks), np.nan)
    rows, cols = (np.array([*blocks]) * BLOCK + [5, 127]).T
    with rasterio.open(path) as file:
        assert file.crs.to_epsg() == 3035
        found = [value for (value,) in file.sample(zip(*GRID.centres(rows, cols), strict=True))]
        assert found == (rows * 1000 + cols).tolist()
        assert np.isfinite(file.read(1)).sum() == len(blocks) * BLOCK**2


def test_a_geotiff_takes_room_only_for_its_blocks(tmp_path):
    ones = np.ones((BLOCK, BLOCK))
    write_geotiff(tmp_path / "map.tif", GRID, {(0, 0): ones, (100, 100): ones}, None)
    assert (tmp_path / "map.tif").stat().st_size < 100_000
    with rasterio.open(tmp_path / "map.tif") as file:
        assert next(file.sample([GRID.centres(5000, 5000)])) == [0]


@given(blocks, st.integers(-300, 100), st.integers(-300, 100), st.integers(1, 200))
def test_a_pixel_of_a_figure_shows_the_strongest_of_its_cells(blocks, top, left, stride):
    whole = np.full((12 * BLOCK, 12 * BLOCK), np.nan)
    for (i, j), values in numbered(blocks).items():
        whole[(i + 3) * BLOCK :, (j + 3) * BLOCK :][:BLOCK, :BLOCK] = values
    window = whole[top + 3 * BLOCK :, left + 3 * BLOCK :][: 3 * stride, : 4 * stride]
    image, extent = View(top, left, 3 * stride, 4 * stride).image(numbered(blocks), 4, peaks=True)
    expected = np.fmax.reduce(window.reshape(3, stride, 4, stride), axis=(1, 3))
    assert np.array_equal(image, expected, equal_nan=True)
    assert extent == (left, left + 4 * stride, top + 3 * stride, top)
