"""Adding other libraries' runs to a store, as runs of a task of ours."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leadline.config import registry
from leadline.config.requests import Request
from leadline.config.setups import Builder
from leadline.engines.metrics import stretch_ends
from leadline.errors import InputError
from leadline.records.outcome import Outcome, Status
from leadline.records.run import IMPORTED, Config
from leadline.store.folder import Store
from leadline.store.schema import to_row
from leadline.studies.results import Imported
from leadline.studies.revisions import Revisions
from leadline.tables.logged_runs import RETURNS, Logged, read_runs


def import_runs(
    paths: Sequence[Path], agent: str, env: Any, settings: Mapping, steps: int, store: Store
) -> Imported:
    """Everything is checked before the one file is written."""
    logged = [run for path in dict.fromkeys(paths) for run in read_runs(path)]
    if agent and len({run.agent for run in logged} - {""}) > 1:
        raise InputError("These runs name several agents, which --agent would pool. Leave it out.")
    task, rows = _task(env, settings, steps, store), []
    stored = store.distinct("agent", "engine", "env", "steps")
    ours = [x for x in stored if x["engine"] != IMPORTED]
    for name in dict.fromkeys(agent or run.agent for run in logged):
        if not name or name in {*(x["agent"] for x in ours), *registry.PLAYERS}:
            fault = (
                f"{name!r} is the name of runs that Leadline plays" if name else "It has no name"
            )
            raise InputError(f"{fault}. Name the agent, as with --agent sb3-dqn.")
        runs = [run for run in logged if (agent or run.agent) == name]
        rows += _new_rows(dataclasses.replace(task, agent=name), runs, store)
    if rows:
        store.add(rows)
    notes = [*dict.fromkeys(row["notes"] for row in rows if row["notes"])]
    if ours and (task.env, steps) not in {(x["env"], x["steps"]) for x in ours}:
        notes.append(f"The store has no runs of {steps:,} steps on {task.env} to compare with.")
    return Imported(store.path, len(rows), len(logged) - len(rows), tuple(notes))


def _task(env: Any, settings: Mapping[str, Any], steps: int, store: Store) -> Config:
    """The configuration that a run of ours would have now, but for its agent and engine."""
    setup = Builder(store.path).build(Request("random", env, settings=settings, steps=steps))
    of_env = {name: x for name, x in setup.config.settings.items() if name.startswith("env.")}
    changes: Any = {"agent": "", "settings": of_env, "engine": IMPORTED, "behaviour": 1}
    config = dataclasses.replace(setup.config, has_success=False, **changes)
    return Revisions(store, fresh=False).place(dataclasses.replace(setup, config=config)).config


def _new_rows(config: Config, runs: list[Logged], store: Store) -> list[dict[str, Any]]:
    """Files give no seed, so a run is known by its curves and its wall time."""
    facts = store.finished("config_id", "seed", "seconds")
    curves = store.curves(run_id for run_id, x in facts.items() if x[0] == config.id)
    held = {facts[run_id][1]: (facts[run_id][2], curves[run_id]) for run_id in curves}
    unmatched, rows = set(held), []
    for run in sorted(runs, key=lambda run: run.seed is None):
        if run.env_id and re.search(r"-v\d+$", config.env) and not config.env.endswith(run.env_id):
            raise InputError(f"{run.source} is a run on {run.env_id}, and not on {config.env}.")
        outcome = _outcome(run, config.budget.steps or 0)
        if any(other.keys() != outcome.curves.keys() for _, other in held.values()):
            raise InputError(
                f"{run.source} has other kinds of return than the rest of {config.agent}'s runs. "
                "Give the same files of each, or another name."
            )
        # Without a clock, two seeds may well look alike, so each stored run answers for one.
        candidates = [run.seed] if run.seed is not None else held if outcome.seconds else unmatched
        if same := [seed for seed in candidates if seed in held and _same(outcome, *held[seed])]:
            unmatched.discard(same[0])
            continue
        if run.seed in held:
            raise InputError(f"{run.source}: {config.agent} has another run with that seed.")
        seed = max(held, default=-1) + 1 if run.seed is None else run.seed
        held[seed] = outcome.seconds, outcome.curves
        rows.append(to_row(config, seed, outcome))
    return rows


def _same(outcome: Outcome, seconds: float, curves: Mapping[str, np.ndarray]) -> bool:
    pairs = ((x, curves[name]) for name, x in outcome.curves.items())
    return outcome.seconds == seconds and all(np.allclose(*x, 1e-6, 0, True) for x in pairs)


def _outcome(run: Logged, steps: int) -> Outcome:
    """The run's first `steps`, measured as ours are."""
    known = np.unique(np.hstack([0, *(x.index for x in run.points.values())]))
    points = {name: x.loc[:steps] for name, x in run.points.items()}
    late = {name: x[x.index > 0.9 * steps] for name, x in points.items()}
    late = {name: x for name, x in late.items() if len(x)}
    # A last episode is unfinished, and so in no log. A vector has one for each of its copies.
    if not late:
        raise InputError(
            f"{run.source} has no result between step {known[known <= steps][-1]:,} and the "
            f"{steps:,} of --steps. Give a budget that it reached, and train yours for the same."
        )
    ends = stretch_ends((steps,), 1)
    curves, metrics, notes = {"step": ends.astype(float)}, {}, []
    if steps - known[-1] > max(2 * np.diff(known, prepend=0).max(), steps / 100):
        notes.append(f"An imported run's log ends at step {known[-1]:,} of {steps:,}.")
    for name in sorted(points.keys() & RETURNS):
        stretches = points[name].groupby(ends.searchsorted(points[name].index))
        values = stretches.mean() if name == "return" else stretches.last()
        curves[name] = values.reindex(range(len(ends))).to_numpy(float)
        if name not in late:
            notes.append(f"An imported run has no {name} in its last tenth, and so no final one.")
    if "greedy_return" in late:
        metrics["final_greedy_return"] = float(late["greedy_return"].iloc[-1])
    returns = points.get("return", pd.Series())
    return Outcome(
        *(Status.FINISHED, None, None, steps, len(returns), 0),
        score=float(returns.mean()) if len(returns) else None,
        final_return=float(late["return"].mean()) if "return" in late else None,
        metrics=metrics,
        curves=curves,
        seconds=float(np.max(points.get("seconds", pd.Series()).to_numpy(float), initial=0)),
        notes=tuple(notes),
    )
