"""Which findings stand when the cell or the interval is changed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rovedist.inference.differences import DIFFERENCE
from rovedist.inference.outcome import Estimate
from rovedist.model.parameters import HABITAT, base_of
from rovedist.results.estimates import Result
from rovedist.store.run import Run

SCALE = "scale"
REFITS_FOLDER = "scale"
"""The subfolder of a run that has a run for each refit."""
OWN = "as fitted"
FACTOR = 1.5
"""A quantity stands if no refit is further than this from it, either way."""
POSITIVE_QUANTITIES = (
    "reference_half_life",
    "reference_half_distance",
    "attraction",
    "mean_step",
    "bout",
)

Verdict = Literal["stands", "changes", "unclear", "no finding"]


@dataclass(frozen=True)
class Finding:
    """One quantity and whether it stands. `values` has it by fit, the study's own first."""

    name: str
    label: str
    unit: str
    values: Mapping[str, Estimate]
    verdict: Verdict


@dataclass(frozen=True)
class ScaleCheck:
    """The findings of a fit, compared with refits on other cells and at another interval.

    `site_fidelity` and `memory` say of each fit whether they are supported, and `failed` why a
    refit is absent.
    """

    findings: list[Finding]
    site_fidelity: Mapping[str, bool]
    memory: Mapping[str, bool]
    failed: Mapping[str, str]

    def to_json(self) -> dict[str, Any]:
        findings = [
            vars(it) | {"values": {n: v.to_json() for n, v in it.values.items()}}
            for it in self.findings
        ]
        return {
            "findings": findings,
            "site_fidelity_supported": dict(self.site_fidelity),
            "memory_supported": dict(self.memory),
            "failed": dict(self.failed),
        }


def _sign(found: Estimate) -> int:
    """1 if the interval is above 0, -1 if it is below, and else 0."""
    if found.lower is not None and found.lower > 0:
        return 1
    return -1 if found.upper is not None and found.upper < 0 else 0


def verdict_of(own: Estimate, others: list[Estimate], signed: bool) -> Verdict:
    """Whether an estimate stands in the refits.

    A `signed` quantity stands if every interval excludes 0 on the same side, and any other if every
    refit determines it within FACTOR.
    """
    if signed:
        if not _sign(own):
            return "no finding"
        signs = {_sign(it) * _sign(own) for it in others}
        if -1 in signs:
            return "changes"
        return "stands" if signs == {1} else "unclear"
    if own.status != "determined":
        return "no finding"
    known = [it for it in others if it.status == "determined"]
    if any(not own.estimate / FACTOR <= it.estimate <= own.estimate * FACTOR for it in known):
        return "changes"
    return "stands" if known and len(known) == len(others) else "unclear"


def _quantities(result: Result) -> Iterator[tuple[str, str, str, Estimate]]:
    """The name, label, unit and estimate of each quantity that is checked."""
    for name, it in result.derived.items():
        if base_of(name) in POSITIVE_QUANTITIES or name.startswith(DIFFERENCE):
            yield name, it.label, it.unit, it.value
    for name, found in result.fit.estimates.items():
        if name.startswith((HABITAT, "persistence")) and found.status != "fixed":
            yield name, name, "", found


def check_scale(results: Mapping[str, Result], failed: Mapping[str, str]) -> ScaleCheck:
    """Compare the fits in `results`: the study's under OWN, and the refits that converged."""
    found = {
        fit: {name: value for name, *_, value in _quantities(it)} for fit, it in results.items()
    }
    findings = []
    for name, label, unit, own in _quantities(results[OWN]):
        values = {fit: them[name] for fit, them in found.items() if name in them}
        others = [it for fit, it in values.items() if fit != OWN]
        verdict = verdict_of(own, others, base_of(name) not in POSITIVE_QUANTITIES)
        findings.append(Finding(name, label, unit, values, verdict))
    tests = {fit: it.memory for fit, it in results.items() if it.memory}
    site_fidelity = {fit: it.site_fidelity.supported for fit, it in tests.items()}
    memory = {fit: it.supported for fit, it in tests.items()}
    return ScaleCheck(findings, site_fidelity, memory, failed)


def scale_check_of(run: Run) -> ScaleCheck:
    """The run's stored check of scale, which must exist."""
    stored = run.attributes(SCALE)
    findings = [
        Finding(
            **it | {"values": {fit: Estimate.from_json(own) for fit, own in it["values"].items()}}
        )
        for it in stored["findings"]
    ]
    return ScaleCheck(
        findings, stored["site_fidelity_supported"], stored["memory_supported"], stored["failed"]
    )
