"""Running a study, or only working out its cost."""

import contextlib
import dataclasses
import functools
import os
import statistics
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from leadline.config.setups import Builder
from leadline.config.study_file import parse_study
from leadline.engines.job import Setup
from leadline.errors import InputError
from leadline.execution import costs
from leadline.execution.scheduler import Listener, Scheduler
from leadline.execution.tensorboard import TensorBoard
from leadline.execution.workers import LocalPool, Pool, footprint
from leadline.identity import modules
from leadline.reports.progress import Progress
from leadline.store.folder import Store
from leadline.studies.agenda import Agenda
from leadline.studies.planning import plan
from leadline.studies.results import Estimate, Results
from leadline.studies.revisions import Revisions
from leadline.trained import saved_agents

_MOST_WORKERS = 1024


@dataclasses.dataclass(frozen=True)
class Options:
    """How to run a study. `keep_agents` rules out the kernel, and `fresh` reuses nothing."""

    out: str | os.PathLike[str]
    workers: int | None = None
    scheduler: str | None = None
    keep_agents: bool = False
    tensorboard: bool = False
    checkpoint_seconds: float = 5.0
    progress: bool = True
    fresh: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= _MOST_WORKERS:
            raise InputError(f"workers={self.workers} must be from 1 to {_MOST_WORKERS}.")
        if self.workers and self.scheduler:
            raise InputError("A cluster has its own workers. Give workers or scheduler, not both.")
        if not self.checkpoint_seconds >= 0:
            raise InputError(f"checkpoint_seconds={self.checkpoint_seconds} must be 0 or more.")

    def pool(self) -> Pool:
        if not self.scheduler:
            return LocalPool(self.workers)
        from leadline.execution.cluster import ClusterPool  # Importing it reads all our source.

        return ClusterPool(self.scheduler)


@contextlib.contextmanager
def _open(
    study: Mapping[str, Any], options: Options, dry_run: bool
) -> Iterator[tuple[Store, Agenda]]:
    parts, store = parse_study(study), Store(options.out)
    revisions = Revisions(store, options.fresh)
    try:
        branches = plan(parts, Builder(store.path, options.keep_agents))
        yield store, Agenda(branches, store, revisions, options.keep_agents, dry_run)
    finally:
        # Building imported some of the user's modules, and a later call must see any edit to them.
        modules.remember_loaded()


def execute(study: Mapping[str, Any], options: Options) -> Results:
    with _open(study, options, dry_run=False) as (store, agenda):
        results = _execute(store, agenda, options)
    Progress(quiet=not options.progress).note(results.notes)
    return results


def _execute(store: Store, agenda: Agenda, options: Options) -> Results:
    listeners: list[Listener] = []
    if options.keep_agents:
        listeners.append(functools.partial(saved_agents.keep, store))
    if options.tensorboard:
        listeners.append(TensorBoard(store.path / "tensorboard").log)
    with Progress(quiet=not options.progress) as progress:
        scheduler = Scheduler(
            agenda, store, options.pool(), progress, options.checkpoint_seconds, listeners
        )
        scheduler.run()

    work = scheduler.work
    verdicts = [agenda.verdicts[run_id] for run_id in agenda.asked if run_id in agenda.verdicts]
    # Where some runs stopped at discovery, those with a score are just the ones that failed.
    scored = [] if any(verdict.status == "stopped" for verdict in verdicts) else verdicts
    discovered = sum(bool(verdict.discovered) for verdict in verdicts)
    has_success = any(setup.config.has_success for setup in agenda.asked.values())
    kept = map(store.agent_path, agenda.asked if options.keep_agents else ())
    return Results(
        store=store.path,
        runs=len(agenda.asked),
        reused=agenda.reused,
        discovered=discovered,
        success_defined=has_success or discovered > 0,
        diverged=sum(verdict.status == "diverged" for verdict in verdicts),
        failed=len(work.failures),
        engine=_engines(agenda.asked.values()),
        env_steps=work.env_steps,
        member_updates=work.member_updates,
        train_seconds=work.train_seconds,
        score=_mean(verdict.score for verdict in scored),
        final_return=_mean(verdict.final_return for verdict in scored),
        raw_return=_raw_return(store, agenda.asked) if scored else None,
        errors=tuple(dict.fromkeys(work.failures.values())),
        agents=tuple(path for path in kept if path.exists()),
        _run_ids=tuple(agenda.asked),
        notes=tuple(dict.fromkeys(_notes(agenda, store))),
        **_milestones(store, agenda.asked),
    )


def _notes(agenda: Agenda, store: Store) -> Iterator[str]:
    for setup in dict.fromkeys(agenda.asked.values()):
        yield from setup.notes
    yield from agenda.notes
    if count := agenda.reused_own:
        yield (
            f"Reused {count:,} stored {'run' if count == 1 else 'runs'} of your own code. A change "
            "in data that it reads may go unnoticed: --fresh, or fresh=True, trains again."
        )
    stored = store.finished("notes")
    for run_id in filter(stored.__contains__, agenda.asked):
        yield from stored[run_id][0].splitlines()


def _raw_return(store: Store, asked: Mapping[str, Setup]) -> float | None:
    on_host = [run_id for run_id, setup in asked.items() if setup.has_simulator]
    return (
        _mean(store.table(on_host).get("mean_raw_return", pd.Series()).dropna())
        if on_host
        else None
    )


def _milestones(store: Store, asked: Mapping[str, Setup]) -> dict[str, Any]:
    measured = [run_id for run_id, setup in asked.items() if setup.config.budget.milestones]
    if not measured:
        return {}
    runs = store.table(measured).reindex(columns=["learnt", "solved", "episodes_to_learn"])
    found: dict[str, Any] = {}
    if runs["learnt"].notna().all():
        found["learnt"] = int(runs["learnt"].sum())
        found["episodes_to_learn"] = _mean(runs["episodes_to_learn"].dropna())
    if runs["solved"].notna().all():
        found["bsuite_score"] = _mean(runs["solved"])
    return found


def estimate(study: Mapping[str, Any], options: Options) -> Estimate:
    """Trains nothing and writes nothing."""
    with _open(study, options, dry_run=True) as (store, agenda):
        return _estimate(store, agenda, options)


def _estimate(store: Store, agenda: Agenda, options: Options) -> Estimate:
    runs, pool = agenda.new_runs(), options.pool()
    try:
        slots, memory = pool.slots, pool.memory
    finally:
        pool.close()
    setups = list(dict.fromkeys(run.setup for run in runs))
    more, more_seconds = agenda.outlook()
    possible = setups + (agenda.examples() if more else [])
    for setup in possible:
        costs.check_memory(setup, memory)
    cost = functools.cache(costs.seconds_for)
    workers = max(min(slots, len(runs)), 1)
    return Estimate(
        runs=len(agenda.asked),
        reused=agenda.reused,
        to_do=len(runs),
        more_at_most=more,
        engine=_engines(agenda.asked.values()),
        workers=workers,
        seconds=(sum(cost(run.setup) for run in runs) + more_seconds) / workers,
        memory_bytes=costs.PROCESS_BYTES + workers * max(map(footprint, possible), default=0),
        notes=tuple(dict.fromkeys([*_notes(agenda, store), *_declined(setups)])),
    )


def _declined(setups: Iterable[Setup]) -> Iterator[str]:
    for setup in setups:
        if setup.declined:
            yield f"No kernel can train {setup.config.agent}: {setup.declined}."


def _engines(setups: Iterable[Setup]) -> str:
    return "+".join(sorted({setup.config.engine for setup in setups}))


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
