"""The way into a study, before JAX is imported: it may all be stored, or need a worker at once."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leadline.execution.importing import collection_paused
from leadline.studies.options import Options
from leadline.studies.results import Results

if TYPE_CHECKING:
    from leadline.studies.searches.base import Branch

# A kernel trains these in the study's own process, unless it declines the agent.
_COMPILED = ("deep-sea", "mnist", "cartpole", "cartpole-swingup")


def execute(study: Mapping[str, Any], options: Options) -> Results:
    with collection_paused():
        may_be_stored = not options.fresh and Path(options.out).expanduser().exists()
        if not may_be_stored:
            _start_a_worker(study, options)
        from leadline.reports.progress import Progress
        from leadline.studies.remembered import Remembered

        remembered = Remembered(study)
        results = _if_all_stored(remembered.branches(), options) if may_be_stored else None
        if results is None:
            _start_a_worker(study, options)
            from leadline.studies import running
    results = results or running.execute(study, options, remembered)
    Progress(quiet=not options.progress).note(results.notes)
    return results


def _if_all_stored(branches: "list[Branch] | None", options: Options) -> Results | None:
    if branches is None or options.scheduler or options.tensorboard:
        return None
    from leadline.execution.tally import Work
    from leadline.store.folder import Store
    from leadline.studies import summary
    from leadline.studies.agenda import Agenda
    from leadline.studies.revisions import Revisions

    store = Store(options.out)
    agenda = Agenda(
        branches,
        store,
        Revisions(store, False, options.device == "gpu"),
        options.keep_agents,
        dry_run=True,
    )
    if agenda.new_runs():
        return None
    store.tidy()
    return summary.results(store, agenda, Work(), options.keep_agents)


def _start_a_worker(study: Mapping[str, Any], options: Options) -> None:
    """If one is likely to be needed, so that it and this process import JAX side by side."""
    env, engine = study.get("env"), study.get("engine", "auto")
    names = [x if isinstance(x, str) else "" for x in (env if isinstance(env, list) else [env])]
    in_threads = all(name in _COMPILED or name.startswith("table:") for name in names)
    in_threads = in_threads and (str(engine) != "jax" or options.device == "gpu")
    if "jax" in sys.modules or options.scheduler or in_threads:
        return
    from leadline.execution import idle

    modules = []
    if any(name.startswith("gymnasium:") for name in names):
        modules.append("leadline.envs.gymnasium.environment")
    if str(engine) in ("auto", "dense"):
        modules.append("leadline.kernel.entry")
    idle.workers.start_one(modules)
