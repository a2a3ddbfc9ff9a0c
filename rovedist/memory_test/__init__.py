"""The test of memory: do animals return to places, and do recent visits count for more?"""

from rovedist.memory_test.assessment import (
    LEVEL,
    Hypothesis,
    MemoryTest,
    ScoreTest,
    assess_memory,
    score_test,
)
from rovedist.memory_test.strata import Strata, build_all_strata

__all__ = [
    "LEVEL",
    "Hypothesis",
    "MemoryTest",
    "ScoreTest",
    "Strata",
    "assess_memory",
    "build_all_strata",
    "score_test",
]
