import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.model import block_cache
from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import BLOCK


@given(st.lists(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=4), max_size=60))
def test_it_stays_within_its_budget_and_what_it_gave_out_stays_whole(requests):
    def read(blocks):
        return {(i, j): np.full((1, BLOCK, BLOCK), 10 * i + j, np.float32) for i, j in blocks if i}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(block_cache, "BUDGET", 10 * 4 * BLOCK**2)
        cache = BlockCache(read, 1, (0, 0), (9, 9), 1)
    given_out = [cache.require(dict.fromkeys(blocks)) for blocks in requests]
    for blocks, held in zip(requests, given_out, strict=True):
        assert (held.slots >= 0).sum() <= 10
        for i, j in blocks:
            slot = held.slots[i, j]
            assert held.values[slot, 0, 5, 5] == 10 * i + j if i else slot == -1
