"""The test of memory: do animals return to places they have used more often than chance allows?"""

from rovedist.memory_test.assessment import (
    LEVEL,
    MemoryTest,
    assess_memory,
    assess_strata,
    sampling_share,
)
from rovedist.memory_test.strata import Strata, build_strata

__all__ = [
    "LEVEL",
    "MemoryTest",
    "Strata",
    "assess_memory",
    "assess_strata",
    "build_strata",
    "sampling_share",
]
