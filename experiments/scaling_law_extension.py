"""Training just the seeds that the table of counts lacks, with the table as the only checkpoint."""

import functools
import math
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from scaling_law_tables import (
    COLUMNS,
    KEYS,
    WORK,
    merged,
    read_table,
    setting_text,
    walked_studies,
    write_table,
)

from leadline.config.setups import Builder, Request
from leadline.config.study_file import Part
from leadline.engines.dispatch import work
from leadline.engines.job import Run
from leadline.records.outcome import Outcome, Status, Verdict
from leadline.records.run import ENSEMBLE_SIZE
from leadline.studies.searches.frontier import FrontierWalk

_SUMS = ["discoveries", "runs", "diverged", *WORK]
# One walk, by its study, agent, setting and value. A cell adds its ensemble size and hardness.
Line = tuple[str, str, str, str]


def extend_counts(names: Sequence[str], folder: Path, seeds: int | None) -> None:
    """A cell with m runs has had seeds 0 to m − 1. Each is written as soon as it is whole."""
    studies, lines = walked_studies(seeds), []
    for name in names:
        part = studies[name]
        setting, values = next(iter(part.grid.items()), ("", [None]))
        for value in values:
            text, changes = (setting_text(value), {setting: value}) if setting else ("", {})
            lines += [((name, agent, setting, text), part, changes) for agent in part.agent]
    # While one walk waits for its cell's last run, another keeps the other cores busy.
    with ThreadPoolExecutor(os.cpu_count()) as cores, ThreadPoolExecutor(2) as walkers:
        counts = _Counts(folder, cores)
        try:
            list(walkers.map(lambda line: counts.walk(*line), lines))
        finally:
            cores.shutdown(cancel_futures=True)


class _Counts:
    def __init__(self, folder: Path, cores: ThreadPoolExecutor) -> None:
        self._folder, self._cores = folder, cores
        self._builder, self._lock = Builder(), threading.Lock()
        self._runs: dict[str, Any] = {}  # Studies share the runs of their preset's own settings.

    def walk(self, line: Line, part: Part, changes: dict[str, Any]) -> None:
        found: dict[Any, int] = {}

        def results(cell: Any) -> list[Verdict | None]:
            if cell not in found:
                return [None]
            return [Verdict("", run < found[cell], None, None) for run in range(part.seeds)]

        plan = part.frontier
        walk = FrontierWalk(
            lambda *cell: cell, plan.ensemble_sizes, plan.hardness, plan.patience, plan.consecutive
        )
        while cells := walk.advance(results):
            for cell in cells:
                found[cell] = self._fill((*line, *cell), part, changes)
        self._drop_stragglers(line, part)

    def _drop_stragglers(self, line: Line, part: Part) -> None:
        """Forgets the cells that only a walk with fewer seeds visited."""
        with self._lock:
            table = read_table(self._folder, "counts")
            own = table[KEYS["counts"][: len(line)]].eq(list(line)).all(axis=1)
            own &= table["ensemble_size"].isin(part.frontier.ensemble_sizes)
            short = table["runs"] + table["diverged"] < part.seeds
            write_table(self._folder, "counts", table[~(own & short)])

    def _fill(self, key: tuple, part: Part, changes: dict[str, Any]) -> int:
        """Completes a cell, and returns its discoveries."""
        _, agent, _, _, size, hardness = key
        settings = changes | {ENSEMBLE_SIZE: size, "env.size": hardness}
        request = Request(agent, "deep-sea", part.preset, settings, part.episodes, None, True)
        with self._lock:
            old = read_table(self._folder, "counts").set_index(KEYS["counts"])
            row = old.loc[key].to_dict() if key in old.index else dict.fromkeys(_SUMS, 0)
            setup = self._builder.build(request)
            seeds = range(int(row["runs"] + row["diverged"]), part.seeds)
            runs = [Run(setup, seed) for seed in seeds]
            new = [run for run in runs if run.id not in self._runs]
            self._runs |= {run.id: self._cores.submit(_train, run) for run in new}
        if not runs:
            return int(row["discoveries"])
        row = _plus(row, [self._runs[run.id].result() for run in runs])
        # Each study's first value is its preset's own.
        varied = "".join(name for name, x in changes.items() if x != part.grid[name][0])
        with self._lock:
            self._write("counts", key, row)
            costs = read_table(self._folder, "costs").set_index(KEYS["costs"])
            spent = dict.fromkeys(_SUMS, 0) | costs.to_dict("index").get((part.preset, varied), {})
            outcomes = [self._runs[run.id].result() for run in new]
            self._write("costs", (part.preset, varied), _plus(spent, outcomes))
        print(*key, f"{row['discoveries']:g}/{row['runs']:g}", flush=True)
        return int(row["discoveries"])

    def _write(self, name: str, key: tuple, sums: dict[str, float]) -> None:
        row = pd.DataFrame([dict(zip(KEYS[name], key, strict=True)) | sums])[COLUMNS[name]]
        row = row.astype({column: int for column in _SUMS[:-1] if column in row})
        write_table(self._folder, name, merged(read_table(self._folder, name), row, KEYS[name]))


def _train(run: Run) -> Outcome:
    return work([run], math.inf).updates[0].outcome


def _plus(sums: dict[str, float], outcomes: list[Outcome]) -> dict[str, float]:
    def one(sums: dict[str, float], run: Outcome) -> dict[str, float]:
        lost = run.status == Status.DIVERGED and not run.discovered
        own = run.discovered, not lost, lost, run.member_updates, run.seconds
        return {name: sums[name] + x for name, x in zip(_SUMS, own, strict=True)}

    return functools.reduce(one, outcomes, sums)
