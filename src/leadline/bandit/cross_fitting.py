"""Scoring each row of a log by a bandit that learnt neither from its unit nor from its future."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from leadline.analysis.stats.off_policy import Labels
from leadline.bandit import exploring, learning
from leadline.bandit.actions import Mask
from leadline.bandit.audit import FEWEST
from leadline.bandit.exploring import Chances
from leadline.bandit.history import Outcomes
from leadline.bandit.knowledge import Knowledge
from leadline.core.forks import check_not_forked
from leadline.core.keys import host_stream

FOLDS = 5
_ROWS_COMPARED = 2000


def periods_of(times: np.ndarray | None) -> Labels | None:
    """Tenths of the log in order of time, with the first two as -1. Equal times share a period."""
    if times is None:
        return None
    tenths = np.sort(times).searchsorted(times) * 2 * FOLDS // len(times)
    periods = np.unique(np.maximum(tenths, 1), return_inverse=True)[1] - 1
    return periods if np.count_nonzero(periods >= 0) >= FEWEST else None


def drifting(rows: Outcomes, periods: Labels | None) -> list[Labels]:
    """The scored rows' periods, singly and in pairs, if the actions' rewards differ among them."""
    if periods is None:
        return []
    means = np.bincount(rows.actions, rows.rewards) / np.bincount(rows.actions)
    errors = pd.Series(rows.rewards - means[rows.actions])
    parts, variance = errors.groupby([rows.actions, periods]), errors.groupby(rows.actions).var()
    squares = (parts.sum() ** 2 / parts.size()).div(variance, level=0)
    differ = special.chdtrc(len(squares) - len(means), squares.sum()) < 0.05
    return [periods[periods >= 0] // length for length in (1, 2)] if differ else []


def scores(
    known: Knowledge, rows: Outcomes, mask: Mask, units: Labels, periods: Labels | None
) -> tuple[Chances, Chances, float]:
    """Each row's expected rewards and probabilities, and how often two folds' bandits differ."""
    check_not_forked("assess")
    blank = replace(known, history=(rows.at(slice(0)),))
    expected, chances = np.zeros(mask.shape), np.zeros(mask.shape)
    count = units.max() + 1
    order = np.random.default_rng(host_stream(known.seed, "folds")).permutation(count)
    folds = [order[units] % FOLDS == fold for fold in range(FOLDS)]

    def scored(known: Knowledge, lesson: np.ndarray, test: np.ndarray) -> Knowledge:
        if lesson.any():
            known = learning.learnt(known, known.columns, rows.at(lesson))
        expected[test], _ = known.predict(rows.contexts.at(test))
        chances[test] = exploring.probabilities(known, rows.contexts.at(test), mask[test])
        return known

    if periods is None:
        some = slice(0, None, rows.rows // _ROWS_COMPARED + 1)
        bandits = (scored(blank, ~fold, fold) for fold in folds)
        each = [exploring.probabilities(b, rows.contexts.at(some), mask[some]) for b in bandits]
        distances = [np.abs(a - b).sum(axis=1).mean() for a, b in itertools.combinations(each, 2)]
        return expected, chances, float(np.mean(distances) / 2)
    stages = periods // 2
    for taught, held in ((~fold, fold) for fold in folds) if count < rows.rows else [(True, True)]:
        known = blank
        for stage in range(stages.max() + 1):
            known = scored(known, (stages == stage - 1) & taught, (stages == stage) & held)
    return expected, chances, 0.0
