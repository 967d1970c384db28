"""An agent is evaluated on what it saw in training."""

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import wrappers
from simulators import Long, Quotes
from support import setup_for, train
from toys import Drifter

import leadline
from leadline.engines.job import Run
from leadline.store.folder import Store
from leadline.trained import saved_agents


class Comparer(Drifter):
    """Says 1 where the second feature is above zero and the first."""

    def values(self, learner, obs):
        return jnp.array([jnp.maximum(obs[0], 0), obs[1]]), jnp.zeros(2)


def kept(env, folder, settings=None):
    setup = setup_for(Comparer, env, None, settings, steps=200)
    saved_agents.keep(Store(folder), Run(setup, 0), *train(setup, keep_agent=True))
    return next((folder / "agents").iterdir())


def test_the_keys_of_an_observation_may_come_in_another_order(tmp_path):
    file = kept(Quotes(("bid", "ask")), tmp_path)

    scored = leadline.evaluate(file, Quotes(("ask", "bid")), agent=Comparer, episodes=10)

    assert (scored.score, scored.notes) == (1, ())
    with pytest.raises(leadline.InputError, match=r"keys \['bid', 'ask'\]"):
        leadline.evaluate(file, Quotes(("bid", "offer")), agent=Comparer)


def test_a_normaliser_keeps_the_statistics_that_training_gave_it(tmp_path):
    def flat():
        return wrappers.FlattenObservation(Quotes(level=50.0))

    file = kept(wrappers.NormalizeObservation(flat()), tmp_path)

    # New statistics would turn the first observation of each into zeros.
    for seed in range(6):
        env = wrappers.NormalizeObservation(flat())
        scored = leadline.evaluate(file, env, agent=Comparer, episodes=1, seed=seed)
        assert (scored.score, scored.notes) == (1, ())
    with pytest.raises(leadline.InputError, match="lacks"):
        leadline.evaluate(file, flat(), agent=Comparer, episodes=1)


@pytest.mark.parametrize("stacked", [False, True])
def test_an_explorer_scales_raw_observations_as_training_did(stacked, tmp_path):
    def scaled():
        env = wrappers.NormalizeObservation(wrappers.FlattenObservation(Quotes(level=50.0)))
        stack = wrappers.FrameStackObservation(env, 2)
        return wrappers.FlattenObservation(stack) if stacked else env

    leadline.Explorer.load(kept(scaled(), tmp_path), Comparer).save(tmp_path / "again.npz")
    explorer = leadline.Explorer.load(tmp_path / "again.npz", Comparer)

    # Each quote is 50 or 51 with equal chance, so its standard score is −1 or 1.
    values = explorer.q_values(np.tile([50.0, 51.0], 1 + stacked)).mean
    np.testing.assert_allclose(values, [0, 1], atol=0.25)


class Tallier(Drifter):
    """Its values are the last reward that it saw."""

    def init(self, key):
        return jnp.zeros(2)

    def record(self, learner, transitions, key):
        return jnp.full(2, transitions.reward[0])

    def values(self, learner, obs):
        return learner, jnp.zeros(2)


def test_an_explorer_learns_in_the_unit_that_normalize_reward_gave_it(tmp_path):
    setup = setup_for(Tallier, wrappers.NormalizeReward(Long(50)), None, None, steps=200)
    saved_agents.keep(Store(tmp_path), Run(setup, 0), *train(setup, keep_agent=True))
    explorer = leadline.Explorer.load(next(tmp_path.glob("agents/*")))
    obs = Long().reset()[0]

    before = explorer.q_values(obs).mean
    explorer.observe(obs, 0, 1.0, obs, False)

    np.testing.assert_allclose([before, explorer.q_values(obs).mean], 1, rtol=1e-3)


def test_the_options_and_wrappers_of_training_apply_once(tmp_path):
    settings = {"env.options": '{"length": 8}', "env.wrappers": 'ClipReward{"max_reward": 0.5}'}
    setup = setup_for(Drifter, "simulators:Long", None, settings, steps=20)
    saved_agents.keep(Store(tmp_path), Run(setup, 0), *train(setup, keep_agent=True))
    (file,) = (tmp_path / "agents").iterdir()
    own = wrappers.ClipReward(Long(8), max_reward=0.75)

    named, bare, wrapped = (leadline.evaluate(file, x, episodes=1) for x in (None, Long(8), own))

    assert (named.score, bare.score, wrapped.score) == (4, 4, 6)
    assert "ClipReward" in bare.notes[0]
