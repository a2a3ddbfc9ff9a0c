"""The test of memory, without a fit."""

from pathlib import Path

from rovedist.memory_test import MemoryTest, assess_memory
from rovedist.study.likelihood import block_cache_of
from rovedist.study.load import load_study
from rovedist.study.memory_evidence import strata_of
from rovedist.study.study import Study


def memory_test(study: Study | Path | str) -> MemoryTest:
    """Whether the animals return to places, and more so to recent ones, as `fit` tests it."""
    study = study if isinstance(study, Study) else load_study(study)
    return assess_memory(strata_of(study, block_cache_of(study)))
