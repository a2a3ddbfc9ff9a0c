"""Computing the results that a command asks for, as far as its run lacks them."""

import json
from collections.abc import Generator, Mapping, Sequence

from rovedist.cluster.start import Workers
from rovedist.fitting.counter import EvaluationCounter
from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.work import Work
from rovedist.inference.search import Request, Search, Value, solve, together
from rovedist.progress import Progress
from rovedist.stages.stage import Stage
from rovedist.stages.table import stages_of
from rovedist.store.address import Address
from rovedist.store.groups import FIT, STUDY
from rovedist.store.manifest import Options, digest_of_json
from rovedist.store.run import Run
from rovedist.store.writing import store_result, write_attributes

Wanted = Mapping[str, Options]
"""Stages by name, each with the options that the command gives it."""


class Stages:
    """The stages of a run that this process may store results in."""

    def __init__(self, run: Run, workers: Workers, progress: Progress):
        self._run, self._workers, self._progress = run, workers, progress
        self._table = stages_of(run)
        self._evaluator: Evaluator | None = None
        self.counter = EvaluationCounter(progress, len(run.study.tracks))

    def complete(self, command: str, wanted: Wanted | None = None) -> None:
        """Complete the fit, and then a command's own stages and any that it names as `wanted`.

        The two have a journal each, so that any command goes on with a fit that was stopped.
        """
        wanted = wanted or {}
        asked = {
            name: wanted.get(name, {})
            for name, stage in self._table.items()
            if name in wanted
            or (stage.command in ("fit", command) and not stage.on_demand)
            or (stage.command == "fit" and name in self._run.lost)
        }
        self.make({n: it for n, it in asked.items() if self._table[n].command == "fit"}, "fit")
        self.make(asked, command)

    def make(self, wanted: Wanted, journal: str) -> None:
        """Make these results and no others, but for those that they are made from.

        A new result can change what others need, as a reduced model does that beats the full one.
        So what is lacking is worked out anew after each round.
        """
        with self._run.resuming(journal):
            while lacking := self._lacking(wanted):
                ready = [
                    stage
                    for name, stage in self._table.items()
                    if name in lacking and not lacking.keys() & stage.depends
                ]
                searches = [self._make_one(it, lacking[it.name], ready) for it in ready]
                solve(together(searches), self._evaluate)

    def evaluator(self) -> Evaluator:
        """For the run's study as it is now, which a chosen burn-in changes."""
        last = self._evaluator
        if last is None or last.address != Address.of(self._run):
            evaluations = last.evaluations if last else 0
            last = Evaluator(self._run, self._workers.pool(), evaluations, self.counter)
        self._evaluator = last
        return last

    def _evaluate(self, requests: list[Request]) -> list[Value]:
        return self.evaluator().evaluate(requests)

    def _lacking(self, wanted: Wanted) -> dict[str, Options]:
        """The options of each wanted result that the run lacks, and of any that those lack."""
        results, lacking, waiting = self._run.results, {}, [*wanted]
        for name in waiting:
            stage = self._table[name]
            options = json.loads(json.dumps({**stage.options(self._run), **wanted.get(name, {})}))
            if name not in results or results[name].options != options:
                lacking[name] = options
                waiting += [it for it in stage.depends if it in self._table and it not in waiting]
        return lacking

    def _make_one(self, stage: Stage, options: Options, beside: Sequence[Stage]) -> Search[None]:
        """Build a result in a folder that is named by all that it is made from, and store it."""
        run, results = self._run, self._run.results
        sources = [name for name in stage.depends if name == STUDY or name in self._table]
        made_from = {name: results[name].digest for name in sources}
        assert run.journal.folder is not None
        folder = run.journal.folder / digest_of_json([stage.name, made_from, options])
        folder.mkdir(exist_ok=True)
        self._count(stage, beside)
        found = stage.compute(Work(run, options, folder, self._progress, self.evaluator))
        attributes = (yield from found) if isinstance(found, Generator) else found
        if FIT in made_from:  # which shows whoever opens the store what it belongs to
            attributes = {"loglik": run.finished_fit().loglik, **attributes}
        write_attributes(folder, attributes)
        store_result(run, stage.name, folder, made_from, options, stage.command)
        if stage.written_at_once:
            stage.write(run, run.folder)
        self._count(stage, beside)

    def _count(self, stage: Stage, beside: Sequence[Stage]) -> None:
        if stage.counted_as:
            alike = {it.name for it in beside if it.counted_as == stage.counted_as}
            self._progress.update(
                stage.counted_as, len(alike & self._run.results.keys()), len(alike)
            )
