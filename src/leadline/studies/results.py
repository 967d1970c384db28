"""What a study returns."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from leadline.records.tabular import Tabular

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class Results(Tabular):
    """Counts and scores cover every run asked for, reused or not.

    `env_steps`, `member_updates` and `train_seconds` (wall time without compilation) cover only
    this call's work. Returns are means over runs, and None if any stopped early. So are `learnt`,
    `episodes_to_learn` and `bsuite_score`, the share that were solved, without milestones.
    `failed` counts runs that raised an error or crashed, and `errors` says why. Without
    `success_defined`, `discovered` means nothing. `raw_return` is beneath any reward wrappers.
    Where no episode ended by itself, the three rewards per step stand for the three returns.

    With `until_return`, so many runs `reached` it, and three means are over those: their
    `confirmed_return`, and the `steps_to_return` and `seconds_to_return` of all their training and
    checks. `wall_seconds` is this whole call's time, with starting and compiling.
    `best_greedy_return` is the `best_agents`' mean score, on episodes that did not choose them.
    """

    store: Path
    runs: int
    reused: int
    discovered: int
    diverged: int
    failed: int
    engine: str
    env_steps: int
    member_updates: int
    train_seconds: float
    score: float | None
    final_return: float | None
    errors: tuple[str, ...]
    agents: tuple[Path, ...]
    _run_ids: tuple[str, ...] = dataclasses.field(repr=False)
    learnt: int | None = None
    episodes_to_learn: float | None = None
    bsuite_score: float | None = None
    success_defined: bool = True
    raw_return: float | None = None
    notes: tuple[str, ...] = ()
    final_greedy_return: float | None = None
    mean_reward_per_step: float | None = None
    final_reward_per_step: float | None = None
    final_greedy_reward_per_step: float | None = None
    reached: int | None = None
    confirmed_return: float | None = None
    steps_to_return: float | None = None
    seconds_to_return: float | None = None
    best_agents: tuple[Path, ...] = ()
    best_greedy_return: float | None = None
    wall_seconds: float = 0.0

    def table(self) -> "pd.DataFrame":
        """These runs, one per row, with their settings and metrics."""
        from leadline.store.folder import Store

        return Store(self.store).table(self._run_ids)

    def curves(self) -> dict[str, dict[str, "np.ndarray"]]:
        """Each run's curves, under its `run_id`."""
        from leadline.store.folder import Store

        return Store(self.store).curves(self._run_ids)

    def curve_table(self) -> "pd.DataFrame":
        """These runs' curves with one value to a row, as `leadline.load_curves` gives a store's."""
        from leadline.store.curve_table import curve_table

        return curve_table(self.table(), self.curves())


@dataclasses.dataclass(frozen=True)
class Estimate(Tabular):
    """`to_do` runs are certain, and searches may add `more_at_most`. `seconds` is rough."""

    runs: int
    reused: int
    to_do: int
    more_at_most: int
    engine: str
    workers: int
    seconds: float
    memory_bytes: int
    notes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Imported(Tabular):
    store: Path
    added: int
    already_stored: int
    notes: tuple[str, ...] = ()
