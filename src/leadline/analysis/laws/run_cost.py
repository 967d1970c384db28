"""What a whole run would cost at another ensemble size and hardness, judged from stored runs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from leadline.analysis.runs.cells import CELL, GROUP
from leadline.analysis.runs.groups import numbers
from leadline.records.outcome import Status


class Cost(NamedTuple):
    """Of one run that uses its whole budget. `note` says why a figure is None."""

    member_updates: int | None = None
    seconds: float | None = None
    note: str = ""


# Takes a group's names, an ensemble size and a hardness.
Pricing = Callable[[tuple[str, str, str], int, float], Cost]


def table_cost(names: tuple[str, str, str], members: int, hardness: float) -> Cost:
    return Cost(note="A table of counts records no cost. Plan from the store to get one.")


def stored_cost(
    runs: pd.DataFrame, names: tuple[str, str, str], members: int, hardness: float
) -> Cost:
    """Updates per member are a power of hardness, and seconds per update of that and of size."""
    work = _work(runs[(runs[GROUP] == list(names)).all(axis=1)])
    whole = work[work["finished"]]
    # A run that stopped early is scaled up to its budget, which is less exact.
    cells = _by_cell(whole if whole["hardness"].nunique() > 1 else work)
    if set(cells["hardness"]) != {hardness} and cells["hardness"].nunique() < 2:
        return Cost(note="A cost takes runs with updates at this or more than one hardness.")
    per_member = cells["member_updates"] / cells["share"] / cells["ensemble_size"]
    updates = members * _power_law(cells[["hardness"]], per_member, cells["share"], [hardness])
    timed = _by_cell(work[work["seconds"] > 0])
    if timed.empty:
        return Cost(round(updates), note="The runs record no training time.")
    each = timed["seconds"] / timed["member_updates"]
    seconds = updates * _power_law(timed[CELL], each, timed["share"], [members, hardness])
    return Cost(round(updates), seconds)


def _work(runs: pd.DataFrame) -> pd.DataFrame:
    """Each sound run's updates and seconds, and the `share` of its budget that they paid for."""
    runs = runs[runs["status"].isin([Status.FINISHED, Status.STOPPED]) & (runs["hardness"] > 0)]
    finished = (runs["status"] == Status.FINISHED).to_numpy(dtype=bool)
    share = np.fmax(
        numbers(runs["env_steps"]) / numbers(runs["steps"]),
        numbers(runs["episodes_done"]) / numbers(runs["episodes"]),
    )
    work = runs[CELL].assign(
        finished=finished,
        share=np.where(finished, 1, share),
        **{name: numbers(runs[name]) for name in ("member_updates", "seconds")},
    )
    return work[(work["share"] > 0) & (work["member_updates"] > 0)]


def _by_cell(work: pd.DataFrame) -> pd.DataFrame:
    return work.groupby(CELL)[["share", "member_updates", "seconds"]].sum().reset_index()


def _power_law(causes: pd.DataFrame, effect: pd.Series, weight: pd.Series, at: list) -> float:
    """Weighted least squares in logarithms. A cause that never varies gets the power zero."""
    x, y = np.log(causes.to_numpy(dtype=float)), np.log(effect.to_numpy(dtype=float))
    centre, level = np.average(x, axis=0, weights=weight), np.average(y, weights=weight)
    root = np.sqrt(weight.to_numpy(dtype=float))
    offsets = np.where(np.ptp(x, axis=0) > 0, x - centre, 0)
    powers = np.linalg.lstsq(offsets * root[:, None], (y - level) * root)[0]
    return float(np.exp(level + (np.log(at) - centre) @ powers))
