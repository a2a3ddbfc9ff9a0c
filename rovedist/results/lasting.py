"""What a fit chose about lasting memory, and the half-life under the paper's model."""

from collections.abc import Iterator, Mapping

from rovedist.inference.derived import Derived, halving
from rovedist.inference.lasting import LEVEL, Evidence
from rovedist.inference.outcome import Estimate
from rovedist.model.grid import DAY
from rovedist.model.parameters import LASTING, levels_of, with_levels
from rovedist.results.verdict import p_text
from rovedist.store.groups import MEMORY_CHOICE
from rovedist.store.run import Run

PAPER_HALF_LIFE = "reference_half_life_without_lasting"


def with_paper_half_life(derived: Mapping[str, Derived], run: Run) -> dict[str, Derived]:
    """If the fit chose lasting memory, each half-life is followed by that of the paper's model."""
    study, found = run.study, {}
    chosen = run.attributes(MEMORY_CHOICE) if LASTING in study.model.memories else {}
    decays = {
        with_levels("reference_half_life", levels_of(name)): decay
        for name, decay in chosen.get("paper_decays", {}).items()
    }
    for name, item in derived.items():
        found[name] = item
        if name in decays:
            days = Estimate(halving(decays[name]) * study.interval / DAY)
            label = f"{item.label} under the paper's model"
            found[with_levels(PAPER_HALF_LIFE, levels_of(name))] = Derived(label, item.unit, days)
    return found


def lasting_verdict(run: Run) -> Iterator[str]:
    """Whether lasting memory was included and why, if that was left to the fit."""
    if not (chosen := run.attributes(MEMORY_CHOICE)):
        return
    reason = ""
    if chosen["evidence"]:
        gain, gaining, p = Evidence(**chosen["evidence"])
        reason = (
            f"it adds {max(gain, 0):,.1f} to the log-likelihood and fits {gaining} of "
            f"{len(run.study.tracks)} animals better ({p_text(p)}"
        )
    if LASTING in chosen["memories"]:
        yield (
            f"Lasting memory was included, since {reason}). It stands for places that attract for "
            "good, whether they are remembered or are habitat that no layer shows, so the "
            "half-life is that of the attraction that fades. For the paper's model, set "
            'memories = ["reference", "working"] under [model].'
        )
    else:
        reason = reason and f": {reason}, where {LEVEL:g} is needed)"
        yield f"Lasting memory was left out, since the data do not call for it{reason}."
