"""A study's likelihood, in a module that workers can import without the searches' libraries."""

from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import BLOCK
from rovedist.model.likelihood import Likelihood
from rovedist.study.study import Study


def block_cache_of(study: Study) -> BlockCache:
    """A cache of the study's blocks near the tracks, which are all that the likelihood needs."""
    last = (study.grid.rows - 1) // BLOCK, (study.grid.cols - 1) // BLOCK
    is_open = study.model.edge == "open"
    dated = (study.read_dated, [it.means for it in study.series]) if study.series else None
    return BlockCache(
        study.read_blocks, len(study.bands), (0, 0), last, len(study.blocks), is_open, dated
    )


def likelihood_of(study: Study) -> Likelihood:
    return Likelihood(study.model, study.tracks, block_cache_of(study))
