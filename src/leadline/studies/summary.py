"""Summing up the runs that a study asked for."""

import statistics
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from leadline.engines.job import Setup
from leadline.parts.baselines import Baseline
from leadline.records.outcome import IN_PLACE_OF_RETURNS
from leadline.store.files import read_facts
from leadline.store.folder import Store
from leadline.studies.agenda import Agenda
from leadline.studies.results import Results
from leadline.studies.scheduler import Work

_MOST_LISTED = 10


def results(agenda: Agenda, work: Work) -> Results:
    store, keep_agents = agenda.store, agenda.options.keep_agents
    verdicts = [agenda.verdicts[run_id] for run_id in agenda.asked if run_id in agenda.verdicts]
    # Where some runs stopped at discovery, those with a score are just the ones that failed.
    scored = [] if any(verdict.status == "stopped" for verdict in verdicts) else verdicts
    discovered = sum(bool(verdict.discovered) for verdict in verdicts)
    has_success = any(setup.config.has_success for setup in agenda.asked.values())
    kept = map(store.agent_path, agenda.asked if keep_agents else ())
    best = [store.agent_path(run_id, best=True) for run_id in (agenda.asked if keep_agents else ())]
    evaluated = [run_id for run_id, x in agenda.asked.items() if x.config.budget.eval_episodes]
    greedy = store.metric("final_greedy_return", evaluated)
    each = {name: store.metric(name, agenda.asked) for name in IN_PLACE_OF_RETURNS.values()}
    rates: Any = {name: _mean(x) for name, x in each.items() if len(x) == len(agenda.asked)}
    return Results(
        store=store.path,
        runs=len(agenda.asked),
        reused=agenda.reused,
        discovered=discovered,
        success_defined=has_success or discovered > 0,
        diverged=sum(verdict.status == "diverged" for verdict in verdicts),
        failed=len(work.failures),
        engine=engines(agenda.asked.values()),
        env_steps=work.env_steps,
        member_updates=work.member_updates,
        train_seconds=work.train_seconds,
        score=_mean(verdict.score for verdict in scored),
        final_return=_mean(verdict.final_return for verdict in scored),
        raw_return=_mean(store.metric("mean_raw_return", agenda.asked)) if scored else None,
        final_greedy_return=_mean(greedy) if len(greedy) == len(evaluated) else None,
        errors=tuple(dict.fromkeys(work.failures.values())),
        agents=tuple(path for path in kept if path.exists()),
        best_agents=tuple(path for path in best if path.exists()),
        best_greedy_return=_mean(read_facts(path).get("score") for path in best),
        _run_ids=tuple(agenda.asked),
        notes=tuple(dict.fromkeys(notes(agenda))),
        **rates,
        **_milestones(store, agenda.asked),
        **_returns_reached(store, agenda.asked),
    )


def notes(agenda: Agenda) -> Iterator[str]:
    for setup in dict.fromkeys(agenda.asked.values()):
        yield from setup.notes
    yield from agenda.notes
    stored = agenda.store.finished("notes")
    for run_id in filter(stored.__contains__, agenda.asked):
        yield from stored[run_id][0].splitlines()


def agents_so_far(agenda: Agenda) -> str:
    """Where an interrupted study has left the agents of its unfinished runs."""
    store, lines = agenda.store, []
    for path in sorted(store.checkpoint_path("").parent.glob("*.npz")):
        if path.stem in agenda.asked and not isinstance(agenda.asked[path.stem].agent, Baseline):
            best = store.agent_path(path.stem, best=True)
            lines += [f"Agent so far: {path}", *[f"Best agent so far: {best}"] * best.exists()]
    more = ["and more beside them."] * (len(lines) > _MOST_LISTED)
    return "\n".join(lines[:_MOST_LISTED] + more) or "No unfinished run had an agent yet."


def _milestones(store: Store, asked: Mapping[str, Setup]) -> dict[str, Any]:
    measured = [run_id for run_id, setup in asked.items() if setup.config.budget.milestones]
    found: dict[str, Any] = {}
    if not measured:
        return found
    if len(learnt := store.metric("learnt", measured)) == len(measured):
        found["learnt"] = int(sum(learnt))
        found["episodes_to_learn"] = _mean(store.metric("episodes_to_learn", measured))
    if len(solved := store.metric("solved", measured)) == len(measured):
        found["bsuite_score"] = _mean(solved)
    return found


def _returns_reached(store: Store, asked: Mapping[str, Setup]) -> dict[str, Any]:
    aiming = [run_id for run_id, x in asked.items() if x.config.budget.until_return is not None]
    if not aiming:
        return {}
    ends = filter(None, map(store.finished("status", "seconds").get, aiming))
    seconds = [taken for status, taken in ends if status == "stopped"]
    means = {x: _mean(store.metric(x, aiming)) for x in ("confirmed_return", "steps_to_return")}
    return {"reached": len(seconds), "seconds_to_return": _mean(seconds), **means}


def engines(setups: Iterable[Setup]) -> str:
    return "+".join(sorted({setup.config.engine for setup in setups}))


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
