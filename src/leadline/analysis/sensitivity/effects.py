"""What each hyperparameter does when the others are held still."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from leadline.analysis.runs.groups import group_ids, in_order, row_groups, value_text
from leadline.analysis.runs.tasks import hyperparameters_of, scored, varied_within_tasks
from leadline.analysis.stats.intervals import grouped_means

MEASURES = ["score", "exploration_steps", "mean_uncertainty"]
LABELS = ["agent", "task", "setting", "measure", "value", "matched"]
COLUMNS = [*LABELS, "seeds", "mean", "low", "high"]


def setting_effects(runs: pd.DataFrame) -> pd.DataFrame:
    """Each measure's mean at each value of each hyperparameter, for runs from `with_tasks`.

    A store may mix grids, one-at-a-time designs and adaptive searches, so a plain mean by value
    would confound the settings. We average only over combinations of the other settings that
    were run at every one of the values. Where no two runs differ in that setting alone, the plain
    means are given, with `matched` false.
    """
    runs = scored(runs)
    measures = [name for name in MEASURES if name in runs]
    effects = []
    for (agent, task), tried in runs.groupby(["agent", "task"], sort=False):
        varied = varied_within_tasks(tried)
        for setting in hyperparameters_of(tried):
            others = group_ids(tried, [name for name in varied if name != setting])
            rows = tried[["seed", "variant", *measures]]
            rows, matched = _matched(rows.assign(value=tried[setting], context=others))
            labels = {"agent": agent, "task": task, "setting": setting, "matched": matched}
            effects += [_effect(rows, name).assign(measure=name, **labels) for name in measures]
    effects = [effect.astype({"value": object}) for effect in effects if len(effect)]
    return (
        pd.concat(effects, ignore_index=True)[COLUMNS] if effects else pd.DataFrame(columns=COLUMNS)
    )


def best_values(effects: pd.DataFrame, margins: Mapping[str, float] | None = None) -> pd.DataFrame:
    """The value of each hyperparameter with the highest mean score in each task."""
    best = []
    scores = effects[effects["measure"] == "score"]
    for labels, levels in scores.groupby(["agent", "setting", "task"], sort=False):
        ranked = levels.sort_values("mean", ascending=False, kind="stable")
        top, rest = ranked.iloc[0], ranked.iloc[1:]
        above = top["low"] > rest["high"] + (margins or {}).get(labels[-1], 0)
        clear = bool(len(rest) and top["matched"] and above.all())
        best.append((*labels, value_text(top["value"]), top["mean"], clear))
    return pd.DataFrame(best, columns=["agent", "setting", "task", "best_value", "score", "clear"])


def _matched(rows: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """The runs in the contexts that have the fullest set of values, and whether there are any."""
    rows = rows.assign(level=group_ids(rows, ["value"]))
    pairs = rows[["context", "level"]].drop_duplicates()
    levels = pairs["level"].to_numpy()
    offered = [frozenset(levels[rows]) for rows in row_groups(pairs, ["context"])]
    tally = pd.Series(offered).value_counts(sort=False)
    fullest, _ = max(tally.items(), key=lambda item: (len(item[0]), item[1]))
    if len(fullest) == 1:
        return rows, False
    contexts = np.flatnonzero([values == fullest for values in offered])
    return rows[rows["context"].isin(contexts)], True


def _effect(rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Every context weighs the same, and a seed counts once however many contexts it ran in."""
    rows = rows.dropna(subset=measure)
    centre = rows.groupby("variant")[measure].transform("mean")
    once = centre.where(~rows["variant"].duplicated())
    level_mean = once.groupby(rows["level"]).transform("mean")
    adjusted = rows.assign(result=rows[measure] - centre, centre=level_mean)
    by_seed = adjusted.groupby(["value", "centre", "seed"], dropna=False, sort=False)[
        "result"
    ].mean()
    effect = grouped_means(by_seed.reset_index(), ["value", "centre"], "result")
    shift = effect.pop("centre") - effect["mean"]
    effect[["mean", "low", "high"]] = effect[["mean", "low", "high"]].add(shift, axis=0)
    return in_order(effect, ["value"]).rename(columns={"count": "seeds"})
