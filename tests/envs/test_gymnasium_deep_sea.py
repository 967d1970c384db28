import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from leadline.envs.gymnasium_deep_sea import ID


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stochastic", [False, True])
def test_it_passes_gymnasiums_checker(stochastic):
    check_env(gymnasium.make(ID, stochastic=stochastic).unwrapped)


def test_all_action_sequences_agree_with_bsuite_and_one_succeeds():
    deep_sea = pytest.importorskip("bsuite.environments.deep_sea")
    env, oracle, successes = gymnasium.make(ID, size=4), deep_sea.DeepSea(4, mapping_seed=42), 0
    for actions in itertools.product(range(2), repeat=4):
        env.reset(), oracle.reset()
        for action in actions:
            (cell, reward, terminated, _, info), expected = env.step(action), oracle.step(action)
            np.testing.assert_array_equal(np.arange(16) == cell, expected.observation.ravel())
            assert (reward, terminated) == (expected.reward, expected.last())
            successes += info["is_success"]
    assert successes == 1


def test_the_stochastic_variant_slips_once_in_n_and_has_noisy_ends():
    env = gymnasium.make(ID, size=2, stochastic=True)
    right = np.random.RandomState(42).binomial(1, 0.5, 4)
    cells, rewards = [], []
    for seed in range(1000):
        env.reset(seed=seed)
        cells.append(env.step(right[0])[0])
        rewards.append(env.step(1 - right[cells[-1]])[1])
    # Four standard errors each.
    assert np.mean(np.equal(cells, 2)) == pytest.approx(0.5, abs=0.064)
    assert np.std(rewards) == pytest.approx(1, abs=0.09)
