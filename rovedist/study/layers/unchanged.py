"""Whether the layers' files still hold what a study read from them."""

from collections.abc import Collection

import numpy as np

from rovedist.errors import InputError
from rovedist.study.layers.landscape import Landscape
from rovedist.study.study import Study

PROBED_BLOCKS = 12


def check_unchanged(study: Study, replaced: Collection[str], otherwise: str) -> None:
    """Refuse a layer whose file, at a sample of blocks, no longer holds what the fit read.

    `otherwise` is what the user can do instead of restoring it, with {name} for the layer.
    """
    blocks = sorted(study.blocks)
    blocks = blocks[:: -(-len(blocks) // PROBED_BLOCKS)]
    stored = np.stack([study.blocks[block] for block in blocks], axis=1)
    for layer in study.sources["layers"]:
        name, file = layer["source"]["layer"], layer["source"]["file"]
        if name in replaced:
            continue
        own = [index for index, band in enumerate(study.bands) if band.layer == name]
        alone = Landscape(study.grid, [study.bands[index] for index in own], {"layers": [layer]})
        advice = f"Put it back, or {otherwise.format(name=name)}."
        try:
            read = alone.read(blocks)
        except InputError as error:
            raise InputError(f"{error}. {advice}") from None
        now, then = np.stack([read[block] for block in blocks], axis=1), stored[own]
        if not np.isclose(now, then, rtol=1e-3, atol=1e-3)[~np.isnan(then)].all():
            raise InputError(f"Layer {name}: {file} has changed since the fit. {advice}")
