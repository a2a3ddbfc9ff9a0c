"""Choosing whether a study that leaves `memories` unset gets lasting memory."""

from collections.abc import Sequence

from rovedist.fitting.progress import FitProgress
from rovedist.fitting.work import Attributes, Work
from rovedist.inference import lasting
from rovedist.inference.reduced import FULL
from rovedist.inference.search import Search
from rovedist.model.grid import Floats
from rovedist.model.parameters import MEMORIES, PAPER_MEMORIES, base_of
from rovedist.study.models import spaces_of


def choose(work: Work, starts: Sequence[Floats]) -> Search[Attributes]:
    """The chosen `memories`, the `start` for the fit with them, and any `evidence`.

    `paper_decays` are the free decay rates of reference memory under the paper's model.
    """
    study = work.run.study
    paper, wider = (spaces_of(study.with_memories(it))[FULL] for it in (PAPER_MEMORIES, MEMORIES))
    watch = FitProgress(work, FULL, study.optimiser.generations).round
    found = yield from lasting.choose(paper, wider, starts, study.steps_by_animal, watch)
    values = paper.parameters(found.paper).values()
    return {
        "memories": PAPER_MEMORIES if found.lasting is None else MEMORIES,
        "start": (found.paper if found.lasting is None else found.lasting).tolist(),
        "evidence": found.evidence and found.evidence._asdict(),
        "paper_decays": {it: values[it] for it in paper.names if base_of(it) == "reference_decay"},
    }
