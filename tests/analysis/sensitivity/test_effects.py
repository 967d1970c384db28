import itertools

import numpy as np
import pytest
from analysis.simulated import table

from leadline.analysis.runs.tasks import with_tasks
from leadline.analysis.sensitivity.effects import best_values, setting_effects
from leadline.analysis.stats.intervals import mean_interval


def effects_of(settings, score, seeds=3):
    rows = [
        {"agent.a": a, "agent.b": b, "seed": seed, "score": score(a, b, seed)}
        for (a, b), seed in itertools.product(settings, range(seeds))
    ]
    return setting_effects(with_tasks(table(rows))).query("setting == 'agent.a'")


def test_an_adaptive_search_does_not_confound_a_settings_effect():
    one_at_a_time, lucky_trials = [(0, 0), (1, 0), (2, 0), (0, 1)], [(2, 7), (2, 9)]
    effects = effects_of(one_at_a_time + lucky_trials, lambda a, b, seed: b - a + 0.01 * seed)
    assert effects["mean"].tolist() == pytest.approx([0.01, -0.99, -1.99])
    assert best_values(effects)[["best_value", "clear"]].to_numpy().tolist() == [["0", True]]


def test_a_seed_counts_once_in_an_effect_however_large_the_grid():
    noise = [0, 0, 0, 1, 1]
    grid = itertools.product(range(2), range(5))
    first = effects_of(grid, lambda a, b, seed: b + noise[seed], seeds=5).iloc[0]
    assert (first["low"], first["high"]) == pytest.approx(np.add(mean_interval(noise), 2))


def test_an_effect_that_cannot_be_matched_says_so():
    effects = effects_of([(0, 0), (1, 1), (2, 2)], lambda a, b, seed: a)
    assert not effects["matched"].any()
    assert not best_values(effects)["clear"].any()
