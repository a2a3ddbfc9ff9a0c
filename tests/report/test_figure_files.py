import io

import numpy as np
import pytest
from PIL import Image

from rovedist.report.figures.style import DPI, new_figure, rendered, styled


def figure():
    with styled():
        figure = new_figure(1.3)
        axes = figure.add_subplot(title="Différence of AVAILABLE habitat, π²")
        axes.imshow(np.random.default_rng(1).random((5, 30)))
    return figure


@pytest.fixture(scope="module")
def files():
    return rendered(figure())


def test_the_png_has_the_size_and_resolution_for_print(files):
    image = Image.open(io.BytesIO(files[0]))
    assert image.size == (2130, 390)
    assert image.info["dpi"] == pytest.approx((DPI, DPI), abs=0.01)


def test_the_pdf_embeds_truetype_fonts(files):
    assert b"/FontFile2" in files[1] and b"/Type3" not in files[1]


def test_the_same_figure_gives_the_same_bytes(files):
    assert rendered(figure()) == files
