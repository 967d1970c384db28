"""Running a study, or only working out its cost."""

import collections
import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from leadline.config.setups import Builder
from leadline.config.study_file import Part, parse_study
from leadline.engines.job import Setup
from leadline.execution import compiling, costs, devices
from leadline.execution.scheduler import Listener, Scheduler
from leadline.execution.tensorboard import TensorBoard, varying
from leadline.execution.waiting import for_a_gpu
from leadline.execution.workers import LocalPool, Pool, footprint
from leadline.identity import modules
from leadline.reports.progress import Progress
from leadline.store.folder import Store
from leadline.studies import summary
from leadline.studies.agenda import Agenda
from leadline.studies.options import Options
from leadline.studies.planning import plan
from leadline.studies.remembered import Remembered
from leadline.studies.results import Estimate, Results
from leadline.studies.revisions import Revisions

_FOR_A_CPU = "Some runs would train on a GPU. The time is what the CPU would take."


def _pool(options: Options) -> Pool:
    if not options.scheduler:
        return LocalPool(options.workers)
    from leadline.execution.cluster import ClusterPool  # Importing it reads all our source.

    return ClusterPool(options.scheduler)


@contextlib.contextmanager
def _open(
    study: Mapping[str, Any], options: Options, remembered: Remembered | None
) -> Iterator[tuple[Store, Agenda]]:
    """Only a dry run has nothing `remembered`."""
    devices.leave_gpu_memory_free()
    parts, store = parse_study(study), Store(options.out)
    revisions = Revisions(store, options.fresh, options.device == "gpu")
    try:
        branches = plan(parts, Builder(store.path))
        if remembered:
            remembered.keep(branches)
        yield store, Agenda(branches, store, revisions, options.keep_agents, dry_run=not remembered)
    finally:
        # Building imported some of the user's modules, and a later call must see any edit to them.
        modules.remember_loaded()


def execute(study: Mapping[str, Any], options: Options, remembered: Remembered) -> Results:
    with _open(study, options, remembered) as (store, agenda):
        return _execute(study, store, agenda, options)


def _telling_apart(parts: list[Part], agenda: Agenda) -> set[str]:
    """The settings that a study varies. For a lone configuration, those that were given."""
    configs = [setup.config for setup in (*agenda.listed(), *agenda.examples())]
    return varying(configs) if len(configs) > 1 else set(parts[0].set)


def _execute(study: Mapping[str, Any], store: Store, agenda: Agenda, options: Options) -> Results:
    listeners: list[Listener] = []
    if options.keep_agents:
        from leadline.trained import saved_agents

        listeners.append(functools.partial(saved_agents.keep, store))
    if options.tensorboard:
        shown = _telling_apart(parse_study(study), agenda)
        listeners.append(TensorBoard(store.path / "tensorboard", shown).log)
    with Progress(quiet=not options.progress) as progress:
        scheduler = Scheduler(
            agenda,
            store,
            _pool(options),
            progress,
            options.checkpoint_seconds,
            listeners,
            options.device,
        )
        scheduler.run()
    return summary.results(store, agenda, scheduler.work, options.keep_agents)


def estimate(study: Mapping[str, Any], options: Options) -> Estimate:
    """Trains nothing and writes nothing."""
    with _open(study, options, None) as (store, agenda):
        return _estimate(store, agenda, options)


def _estimate(store: Store, agenda: Agenda, options: Options) -> Estimate:
    runs, pool = agenda.new_runs(), _pool(options)
    try:
        slots, memory = pool.slots, pool.memory
        counts = collections.Counter(run.setup for run in runs)
        on_gpu = bool(runs and for_a_gpu(counts, pool, options.device))
    finally:
        pool.close()
    setups = list(dict.fromkeys(run.setup for run in runs))
    more, likely = agenda.outlook()
    possible = setups + (agenda.examples() if more else [])
    for setup in possible:
        costs.check_memory(setup, memory)
    workers = max(min(slots, len(runs)), 1)
    counts += likely
    training = sum(count * costs.seconds_for(setup) for setup, count in counts.items())
    compilation = sum(compiling.core_seconds(counts, workers).values())
    seconds = costs.START_SECONDS * bool(runs) + (training + compilation) / workers
    return Estimate(
        runs=len(agenda.asked),
        reused=agenda.reused,
        to_do=len(runs),
        more_at_most=more,
        engine=summary.engines(agenda.asked.values()),
        workers=workers,
        seconds=costs.slowness() * seconds,
        memory_bytes=costs.PROCESS_BYTES + workers * max(map(footprint, possible), default=0),
        notes=tuple(
            dict.fromkeys(
                [*summary.notes(agenda, store), *_declined(setups), *[_FOR_A_CPU] * on_gpu]
            )
        ),
    )


def _declined(setups: Iterable[Setup]) -> Iterator[str]:
    for setup in setups:
        if setup.declined:
            yield f"No kernel can train {setup.config.agent}: {setup.declined}."
