"""The comparison of models as text."""

from rovedist.report.text import aligned
from rovedist.results.comparison import Comparison, LikelihoodRatio


def comparison_table(comparison: Comparison) -> list[list[str]]:
    """A header, then a row per model."""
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


def memory_test_text(test: LikelihoodRatio) -> str:
    p = "p < 0.0001" if test.p < 1e-4 else f"p = {test.p:.2g}"
    return f"Likelihood-ratio test for memory: {test.statistic:.1f} on {test.df} df, {p}."


def comparison_text(comparison: Comparison) -> str:
    test = f"\n\n{memory_test_text(comparison.memory_test)}" if comparison.memory_test else ""
    return aligned(comparison_table(comparison)) + test
