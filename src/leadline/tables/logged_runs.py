"""Other libraries' runs: Stable-Baselines3's monitor and evaluation files, or a tidy table."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from leadline.errors import InputError
from leadline.tables.cells import name_key
from leadline.tables.reader import read_table
from leadline.tables.table import Table

RETURNS = ("return", "greedy_return")


class Logged(NamedTuple):
    """One run. `points` has values by step, for any of `RETURNS` and for `seconds`."""

    source: str
    points: dict[str, pd.Series]
    agent: str = ""
    env_id: str = ""
    seed: int | None = None


def read_runs(path: Path) -> list[Logged]:
    """A folder, a monitor file and an evaluation file are one run each."""
    if path.is_dir():
        return [_folder(path)]
    if path.suffix.lower() == ".npz":
        return [Logged(str(path), _evaluations(path))]
    if path in (copies := [*path.parent.glob("[0-9]*.monitor.csv")]) and len(copies) > 1:
        raise InputError(
            f"{path} looks like one copy of a vector environment. Name its folder, or if it is a "
            "whole run, give it a folder of its own."
        )
    table = read_table(path, option="a row of names")
    is_monitor = _header(path, "t_start") or path.name.endswith("monitor.csv") or table.has("r")
    return [_monitors(path, [path])] if is_monitor else _tidy(table)


def _folder(folder: Path) -> Logged:
    monitors, evaluations = (sorted(folder.rglob(x)) for x in ("*monitor.csv", "evaluations.npz"))
    if not (monitors or evaluations):
        raise InputError(f"{folder} holds no monitor.csv or evaluations.npz. Name a run's folder.")
    copies = [monitors[0].parent / f"{i}.monitor.csv" for i in range(len(monitors))]
    if len(evaluations) > 1 or (len(monitors) > 1 and {*monitors} != {*copies}):
        raise _several(folder)
    run = _monitors(folder, monitors) if monitors else Logged(str(folder), {})
    return run._replace(points=run.points | (_evaluations(evaluations[0]) if evaluations else {}))


def _several(folder: Path) -> InputError:
    return InputError(
        f"{folder} is not one whole run, with one monitor file or one for each copy of a vector "
        "environment. Name each run's own folder or file."
    )


def _header(path: Path, key: str) -> str:
    """A value in a monitor file's first line, whose JSON a spreadsheet will have quoted."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        found = re.search(rf'{key}"*: *"*([^",;\t}}\n]+)', file.read(2000))
    return found[1] if found and found[1] not in ("None", "null") else ""


def _monitors(source: Path, paths: list[Path]) -> Logged:
    """The copies of a vector step together, so each of their steps is one of every copy."""
    episodes, spans = [], []
    for path in paths:
        table = read_table(path, option="a row of names")
        lengths, seconds = table.numbers("l", whole=True), table.numbers("t")
        table.refuse("l", lengths < 1, "is not an episode's length")
        rows = {"return": table.numbers("r"), "seconds": seconds}
        episodes.append(pd.DataFrame(rows, len(paths) * lengths.cumsum()))
        start = pd.to_numeric(_header(path, "t_start") or 0, errors="coerce")
        spans.append((start, start + seconds.max()))
    starts, ends = zip(*spans, strict=True)
    if max(starts) > min(ends):
        raise _several(source)
    points = dict(pd.concat(episodes).sort_index(kind="stable").items())
    return Logged(str(source), points, env_id=_header(paths[0], "env_id"))


def _evaluations(path: Path) -> dict[str, pd.Series]:
    try:
        with np.load(path) as file:
            returns = pd.Series(file["results"].mean(axis=1), file["timesteps"].astype(np.int64))
        if not (len(returns) and np.isfinite(returns).all() and returns.index.min() >= 0):
            raise ValueError("its numbers are missing or not finite")
    except Exception as error:  # A damaged archive fails in many ways.
        raise InputError(
            f"{path} cannot be read as EvalCallback's timesteps and results: {error}."
        ) from None
    return {"greedy_return": returns.sort_index()}


def _tidy(table: Table) -> list[Logged]:
    rows = pd.DataFrame({"step": table.numbers("step", whole=True), "agent": "", "seed": -1})
    table.refuse("step", rows["step"].to_numpy() < 0, "is negative")
    for name in [name for name in RETURNS if table.has(name)] or RETURNS[:1]:
        rows[name] = table.numbers(name, allow_empty=True)
    if table.has("agent"):
        rows["agent"] = table.texts("agent")
    if table.has("seed"):
        rows["seed"] = table.numbers("seed", whole=True)
        table.refuse("seed", rows["seed"].to_numpy() < 0, "is negative")
    keys = [rows["agent"], rows["seed"]]
    known = rows.drop(columns=["agent", "seed", "step"]).notna()
    repeated = known & (known.groupby([*keys, rows["step"]]).cumsum() > 1)
    table.refuse(
        "step",
        repeated.any(axis=1).to_numpy(),
        "comes twice in one run. Average such rows, or give each run its own agent or seed",
    )
    for name in (x for x in table.columns if name_key(x) not in map(name_key, rows)):
        labels = table.verbatim(name)
        if labels.groupby(keys).nunique().max() == 1 < labels.groupby(keys[0]).nunique().max():
            raise InputError(
                f"{table.source}: column {name!r} sets one agent's seeds apart, so they cannot be "
                "pooled. Import each of its values under its own name, or drop the column."
            )
    return [
        Logged(
            table.source + f", seed {seed}" * (seed >= 0),
            {x: run[x].dropna() for x in known if run[x].notna().any()},
            agent,
            seed=None if seed < 0 else int(seed),
        )
        for (agent, seed), run in rows.set_index("step").sort_index().groupby(["agent", "seed"])
    ]
