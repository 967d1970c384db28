"""bsuite's scores for its three exploration experiments, from a table of runs."""

import dataclasses
import statistics
from typing import Any

import pandas as pd

_SETTINGS = {"deep_sea": 21, "deep_sea_stochastic": 21, "cartpole_swingup": 20}
_FULL_RETURN = 700


@dataclasses.dataclass(frozen=True)
class Experiment:
    """`score` is the mean over the `settings` that were asked for, of bsuite's `all_settings`.

    It is None while any run is missing. One that `diverged` counts for what it had achieved.
    """

    name: str
    score: float | None
    settings: int
    all_settings: int
    diverged: int


def findings(runs: pd.DataFrame) -> dict[str, Any]:
    """Each of the `experiments`, their mean, and whether they cover only a `subset` of settings."""
    needed = ["env", "env.stochastic", "status", "solved", "score", "discovered"]
    runs = runs.reindex(columns=needed)
    seas, swingups = (runs[runs["env"] == name] for name in ("deep-sea", "bsuite-swingup"))
    noisy = seas["env.stochastic"].astype(bool)
    experiments = [
        _experiment("deep_sea", seas[~noisy], seas["solved"][~noisy].eq(1)),
        _experiment("deep_sea_stochastic", seas[noisy], seas["solved"][noisy].eq(1)),
        _experiment("cartpole_swingup", swingups, _swingup_scores(swingups)),
    ]
    scores = [x.score for x in experiments if x.score is not None]
    return {
        "experiments": experiments,
        "exploration_score": statistics.fmean(scores) if len(scores) == len(experiments) else None,
        "subset": any(x.settings < x.all_settings for x in experiments),
    }


def _swingup_scores(runs: pd.DataFrame) -> pd.Series:
    """Half for the mean return, and half for any episode above 100, which is a discovery."""
    earned = (runs["score"].astype(float).fillna(0) / _FULL_RETURN).clip(0, 1)
    return (earned + runs["discovered"].astype(float)) / 2


def _experiment(name: str, runs: pd.DataFrame, scores: pd.Series) -> Experiment:
    whole = len(runs) > 0 and not runs["status"].eq("missing").any()
    diverged = int(runs["status"].eq("diverged").sum())
    score = float(scores.mean()) if whole else None
    return Experiment(name, score, len(runs), _SETTINGS[name], diverged)
