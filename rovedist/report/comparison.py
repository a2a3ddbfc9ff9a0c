"""The comparison of models as text."""

from rovedist.report.text import aligned, wrapped
from rovedist.results.comparison import Comparison, MemoryEvidence
from rovedist.results.verdict import p_text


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


def memory_test_text(test: MemoryEvidence) -> str:
    """Whether memory is supported, and why the AIC cannot tell."""
    p = p_text(test.p)
    if test.supported:
        return (
            f"Memory is supported by its own test ({p}). Delta AIC cannot show that, since memory "
            "terms take up any misfit of the movement kernel."
        )
    return (
        f"Memory is NOT supported by its own test ({p}). A large Delta AIC without memory shows "
        "only that memory terms take up a misfit of the movement kernel."
    )


def comparison_text(comparison: Comparison) -> str:
    test = [wrapped([memory_test_text(comparison.memory_test)])] if comparison.memory_test else []
    return "\n\n".join([*test, aligned(comparison_table(comparison))])
