"""The comparison of models as text."""

from rovedist.memory_test import MemoryTest
from rovedist.report.text import aligned, wrapped
from rovedist.results.comparison import Comparison
from rovedist.results.verdict import memory_finding


def comparison_table(comparison: Comparison) -> list[list[str]]:
    """The comparison as rows of text: a header, then a row per model."""
    return [["Model", "Log-likelihood", "df", "AIC", "Delta AIC", ""]] + [
        [
            row.model,
            f"{row.loglik:.2f}",
            str(row.df),
            f"{row.aic:.1f}",
            f"{row.delta_aic:.1f}",
            "" if row.converged else "NOT converged",
        ]
        for row in comparison.rows
    ]


def memory_test_text(test: MemoryTest) -> str:
    """What the test of memory found, and why the AIC cannot tell."""
    return (
        f"{memory_finding(test)} Delta AIC is no evidence of memory, since memory terms also take "
        "up unmapped habitat and any misfit of the movement kernel."
    )


def comparison_text(comparison: Comparison) -> str:
    test = [memory_test_text(comparison.memory_test)] if comparison.memory_test else []
    parts = wrapped(test), aligned(comparison_table(comparison)), wrapped(comparison.notes)
    return "\n\n".join(filter(None, parts))
