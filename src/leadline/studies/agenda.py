"""Which runs a study has asked for, which are finished, and which it wants next."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from leadline.config.setups import Builder
from leadline.config.study_file import parse_study
from leadline.engines.job import Run, Setup
from leadline.identity.checksums import digest
from leadline.identity.observing import MODULE, OPENING, mark_now
from leadline.parts.baselines import Baseline
from leadline.records.outcome import Verdict
from leadline.store.folder import Store
from leadline.studies.options import Options
from leadline.studies.planning import plan
from leadline.studies.revisions import Revisions
from leadline.studies.searches.base import Listed, Search


class Agenda:
    """In a `dry_run` it leaves the store as it is."""

    def __init__(self, study: Mapping[str, Any], options: Options, dry_run: bool = False) -> None:
        self.parts, self.options, self._dry_run = parse_study(study), options, dry_run
        self.store = store = Store(options.out)
        self._branches = plan(self.parts, Builder(store.path, on_gpu=options.device == "gpu"))
        asked = (
            f"{x.config.id} {seeds}" for search, seeds in self._branches for x in _span(search)
        )
        self.key = digest(*asked)
        begun = store.fresh_start(self.key)
        self._revisions = Revisions(store, options.fresh, begun)
        self._starts_again = options.fresh and begun is None
        self._placed: dict[str, Setup] = {}
        self._first: dict[Search, Setup] = {}
        self.verdicts = {
            run_id: Verdict(*facts) for run_id, facts in store.finished(*Verdict._fields).items()
        }
        self.asked: dict[str, Setup] = {}
        self.reused = 0
        self.notes: list[str] = []

    def note_start(self) -> None:
        """So that the same command with `fresh` continues, if this is interrupted."""
        if self._starts_again:
            self.store.note_fresh_start(self.key, self._revisions.first_new)

    def examples(self) -> list[Setup]:
        return [setup for branch in self._branches for setup in branch.search.examples()]

    def listed(self) -> list[Setup]:
        """Those that no search has to choose."""
        lists = (search for search, _ in self._branches if isinstance(search, Listed))
        return [setup for search in lists for setup in search.setups]

    def new_runs(self) -> list[Run]:
        """Runs that are now called for, were not before, and are not in the store."""
        runs = []
        for search, seeds in self._branches:
            for wanted in search.advance(functools.partial(self._results, search, seeds)):
                setup = self._place(search, wanted)
                for seed in seeds:
                    if (run_id := setup.config.run_id(seed)) in self.asked:
                        continue
                    self.asked[run_id] = setup
                    if self._is_stored(run_id):
                        self.reused += 1
                    else:
                        self._check_checkpoint(run_id, setup)
                        runs.append(Run(setup, seed, self._keeps(setup)))
        return runs

    def _place(self, search: Search, setup: Setup) -> Setup:
        """A search that chooses by results stays in one revision, even if it was interrupted."""
        if setup.config.id not in self._placed:
            placed = self._revisions.place(setup, self._first.get(search))
            self._placed[setup.config.id] = placed
        if not isinstance(search, Listed):
            self._first.setdefault(search, self._placed[setup.config.id])
        return self._placed[setup.config.id]

    def _check_checkpoint(self, run_id: str, setup: Setup) -> None:
        marks = self.store.checkpoint_marks(run_id) if setup.config.user_code else {}
        files = (name for name in marks if not name.startswith(OPENING))  # Resuming replays that.
        changed = [name.removeprefix(MODULE) for name in files if mark_now(name) != marks[name]]
        if not (changed or self._starts_again):
            setup.used.marks |= {
                name: x for name, x in marks.items() if not name.startswith(OPENING)
            }
        elif not self._dry_run:
            self.store.drop_checkpoint(run_id)
        if changed:
            self.notes.append(f"An interrupted run starts again, since {changed[0]} has changed.")

    def _keeps(self, setup: Setup) -> bool:
        return self.options.keep_agents and not isinstance(setup.agent, Baseline)

    def _is_stored(self, run_id: str) -> bool:
        if run_id not in self.verdicts:
            return False
        wants_agent = self._keeps(self.asked[run_id]) and self.verdicts[run_id].status != "diverged"
        return not wants_agent or self.store.agent_path(run_id).exists()

    def _results(self, search: Search, seeds: Sequence[int], setup: Setup) -> list[Verdict | None]:
        config = self._place(search, setup).config
        return [self.verdicts.get(config.run_id(seed)) for seed in seeds]

    def outlook(self) -> tuple[int, collections.Counter[Setup]]:
        """The most runs that the searches may yet ask for, and the likely runs of each setup."""
        at_most, likely = 0, collections.Counter[Setup]()
        for search, seeds in self._branches:
            forecast = search.forecast()
            at_most += forecast.at_most * len(seeds)
            for setup in forecast.likely:
                likely[setup] += len(seeds)
        return at_most, likely


def _span(search: Search) -> list[Setup]:
    return search.setups if isinstance(search, Listed) else search.examples()
