import io
import re
import zlib

import numpy as np
import pytest
from fontTools.ttLib import TTFont
from PIL import Image

from rovedist.report.figures.style import DPI, new_figure, rendered, styled


@pytest.fixture(scope="module")
def figure():
    with styled():
        figure = new_figure(1.3)
        axes = figure.add_subplot(title="Différence of AVAILABLE habitat, π²")
        axes.imshow(np.random.default_rng(1).random((5, 30)))
    return figure


def test_the_png_has_the_pixels_and_resolution_of_matplotlibs_own(figure):
    ours, own = Image.open(io.BytesIO(rendered(figure)[0])), io.BytesIO()
    with styled():
        figure.savefig(own, format="png", dpi=DPI)
    np.testing.assert_array_equal(ours, Image.open(own).convert("RGB"))
    assert ours.info["dpi"] == Image.open(own).info["dpi"]


def test_the_pdf_embeds_its_glyphs_without_the_tables_for_layout(figure):
    streams = re.findall(rb"/Length1 .*?stream\n(.*?)endstream", rendered(figure)[1], re.DOTALL)
    fonts = [TTFont(io.BytesIO(zlib.decompress(stream))) for stream in streams]
    glyphs = {glyph for font in fonts for glyph in font.getGlyphOrder()}
    assert {"D", "eacute", "pi", "twosuperior"} <= glyphs
    assert not any("GPOS" in font or "GSUB" in font for font in fonts)
