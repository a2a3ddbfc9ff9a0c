"""The kernels' tests once more, with every load and store checked against its array's bounds."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

pytestmark = pytest.mark.slow

TESTS = [
    "test_likelihood.py::test_agrees_with_the_twin_anywhere_in_the_domain",
    "test_likelihood.py::test_a_map_of_several_regions_agrees_with_the_twin",
    "test_options.py::test_any_options_agree_with_the_twin_anywhere_in_the_domain",
    "test_options.py::test_the_error_bound_holds_where_boxes_are_at_work",
    "test_options.py::test_a_track_does_not_depend_on_what_the_cache_holds",
    "test_convolution.py::test_steps_and_their_derivatives_agree_with_the_twin_on_each_grid",
    "test_memory_maps.py::test_the_likelihood_is_the_same_with_few_pages_in_ram",
    "test_simulator.py::test_tracks_repeat_with_the_seed_and_stay_on_the_data",
]


@pytest.mark.skipif(numba.config.BOUNDSCHECK == 1, reason="this whole run is checked")
def test_no_kernel_leaves_its_arrays():
    folder = Path(__file__).parent
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", *(str(folder / it) for it in TESTS)],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:]
