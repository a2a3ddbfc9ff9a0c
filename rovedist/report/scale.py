"""The check of scale as text."""

from rovedist.report.numbers import rounded
from rovedist.report.text import aligned, wrapped
from rovedist.results.scale import FACTOR, ScaleCheck


def scale_text(found: ScaleCheck) -> str:
    fits = list(dict.fromkeys(fit for it in found.findings for fit in it.values))
    table = [["", *fits, ""]]
    for name, supported in ("Site fidelity", found.site_fidelity), ("Memory", found.memory):
        if supported:
            answers = ["yes" if supported[fit] else "no" for fit in fits]
            verdict = "stands" if len(set(answers)) == 1 else "changes"
            table.append([f"{name} is supported", *answers, verdict])
    for it in found.findings:
        shown = {fit: value for fit, value in it.values.items() if value.status != "unsupported"}
        values = (rounded(shown[fit])[0] if fit in shown else "" for fit in fits)
        table.append([f"{it.label} ({it.unit})" if it.unit else it.label, *values, it.verdict])
    notes = [
        f"A quantity stands if every refit determines it within a factor of {FACTOR:g}, and a "
        "coefficient or difference if every interval excludes 0 on the same side. Report one that "
        "changes only together with your cell and interval.",
        *(f"There is no fit at {fit}: {why}" for fit, why in found.failed.items()),
    ]
    return f"{aligned(table)}\n\n{wrapped(notes)}"
