"""Which runs a study has asked for, which are finished, and which it wants next."""

import functools

from leadline.engines.job import Run, Setup
from leadline.execution import costs
from leadline.records.outcome import Verdict
from leadline.store.folder import Store
from leadline.studies.planning import Branch


class Agenda:
    def __init__(self, branches: list[Branch], store: Store, keep_agents: bool) -> None:
        self._branches, self._store, self._keep_agents = branches, store, keep_agents
        self.verdicts = {
            run_id: Verdict(*facts) for run_id, facts in store.finished(*Verdict._fields).items()
        }
        self.asked: dict[str, Setup] = {}
        self.reused = 0

    def examples(self) -> list[Setup]:
        return [setup for branch in self._branches for setup in branch.search.examples()]

    def new_runs(self) -> list[Run]:
        """Runs that are now called for, were not before, and are not in the store."""
        runs = []
        for search, seeds in self._branches:
            for setup in search.advance(functools.partial(self._results, seeds)):
                for seed in range(seeds):
                    if (run_id := setup.config.run_id(seed)) in self.asked:
                        continue
                    self.asked[run_id] = setup
                    if self._is_stored(run_id):
                        self.reused += 1
                    else:
                        runs.append(Run(setup, seed, self._keep_agents))
        return runs

    def _is_stored(self, run_id: str) -> bool:
        if run_id not in self.verdicts:
            return False
        wants_agent = self._keep_agents and self.verdicts[run_id].status != "diverged"
        return not wants_agent or self._store.agent_path(run_id).exists()

    def _results(self, seeds: int, setup: Setup) -> list[Verdict | None]:
        return [self.verdicts.get(setup.config.run_id(seed)) for seed in range(seeds)]

    def outlook(self) -> tuple[int, float]:
        """The most runs that the searches may yet ask for, and their likely cost in seconds."""
        forecasts = [(search.forecast(), seeds) for search, seeds in self._branches]
        return (
            sum(forecast.at_most * seeds for forecast, seeds in forecasts),
            sum(seeds * sum(map(costs.seconds_for, f.likely)) for f, seeds in forecasts),
        )
