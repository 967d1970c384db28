"""The dense kernel against the JAX agents: the same first weights, updates, values and actions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import slow_except

from leadline.config.presets import find_preset
from leadline.config.setups import Builder, build_agent
from leadline.core.settings import settings_of
from leadline.core.task import Codes, Dense, OneHot, Rows, Task
from leadline.core.transition import Transition
from leadline.engines import rounds
from leadline.engines.dense import support
from leadline.engines.dense.stepper import DenseStepper
from leadline.engines.trees import flatten, unflatten
from leadline.parts.replay import Replay

ROUNDS, ACTIONS = 60, 3
# Replay wraps around, and every period comes up several times.
SHORT = {"hidden_sizes": (24, 16), "batch_size": 10, "replay_capacity": 50, "learning_starts": 8}
SHORT |= {"actors": 2, "update_period": 4, "target_period": 14, "weight_decay": 0.01}
TUNED = find_preset("tuned", "").agent | {"batch_size": 10}
GREEDY = {"epsilon_start": 0.0, "epsilon_end": 0.0, "epsilon": 0.0}
BAYES = {"posterior_period": 12, "posterior_batch": 25, "sample_period": 9, "settling": 0.01}
PAIR = {"ensemble_size": 2}
TABLE = np.random.default_rng(0).normal(size=(12, 5)).astype(np.float32)
CASES = {
    "scout": ("scout-dqn", Dense((5,)), True, {}),
    "scout on one-hot": ("scout-dqn", OneHot(12), True, {"hidden_sizes": (70, 16)}),
    "scout on codes": ("scout-dqn", Codes((3, 2, 4)), False, {"n_step": 4}),
    "scout on rows": ("scout-dqn", Rows(TABLE), False, {}),
    "scout without its table": ("scout-dqn", OneHot(12), False, {"novelty_table": False}),
    "dqn": ("dqn", Dense((5,)), False, {}),
    "dqn on bytes": ("dqn", Dense((2, 3), "uint8"), True, TUNED),
    "dqn, wide and deep": ("dqn", Dense((70,)), True, TUNED | {"hidden_sizes": (130, 65, 7)}),
    "dqn with gelu": ("dqn", OneHot(12), False, {"activation": "gelu", "hidden_sizes": (9,)}),
    "bootstrapped": ("bootstrapped-dqn", Dense((5,)), True, PAIR | {"shared_batch": True}),
    "prior": ("prior-dqn", Dense((5,)), False, PAIR | {"scale_learning_rate": True}),
    "prior, tuned": ("prior-dqn", Dense((5,)), True, PAIR | TUNED),
    "prior on one-hot": ("prior-dqn", OneHot(12), True, PAIR),
    "prior on one-hot, tuned": ("prior-dqn", OneHot(12), False, PAIR | TUNED),
    "bayesian": ("bayesian-dqn", Dense((5,)), True, BAYES),
    "bayesian, tuned": (
        "bayesian-dqn",
        Dense((5,)),
        False,
        BAYES | TUNED | {"hidden_sizes": (8, 66)},
    ),
}


def agent_for(case):
    name, observations, masked, settings = CASES[case]
    cls, wanted = Builder.agent_class(name), SHORT | settings | GREEDY
    wanted = {name: x for name, x in wanted.items() if name in cls.__dataclass_fields__}
    return build_agent(cls, wanted, Task(observations, ACTIONS, masked))


def experience(agent, seed=0):
    """Each round's transitions among twelve states, with an occasional break in an episode."""
    rng, observations, actors = np.random.default_rng(seed), agent.task.observations, agent.actors
    states = np.arange(12, dtype=np.int32)
    if isinstance(observations, Codes):
        states = rng.integers(observations.sizes, size=(12, 3), dtype=np.uint8)
    elif isinstance(observations, Dense):
        states = rng.uniform(
            0, 255 if observations.dtype == "uint8" else 3, (12, *observations.shape)
        )
        states = states.astype(observations.dtype)
    now = rng.integers(12, size=actors)
    while True:
        later, action = rng.integers([[12], [ACTIONS]], size=(2, actors), dtype=np.int32)
        allowed = (rng.random((actors, ACTIONS)) < 0.4) | (np.arange(ACTIONS) == action[:, None])
        reward, ending = (
            rng.normal(-0.5, 1, actors).astype(np.float32),
            rng.random((2, actors)) < 0.1,
        )
        mask = allowed if agent.task.masked else None
        yield Transition(states[now], action, reward, states[later], *ending, None, mask)
        now = np.where(rng.random(actors) < 0.1, rng.integers(12, size=actors), later)


def assert_same_learner(saved, state):
    for name, expected in flatten(state).items():
        assert (saved[name].shape, saved[name].dtype) == (expected.shape, expected.dtype), name
        if name.endswith(("evidence", "posterior/scale")):  # Square roots are not unique.
            square = (np.einsum("aij,aik->ajk", x, x) for x in (saved[name], expected))
            np.testing.assert_allclose(*square, rtol=2e-3, atol=2e-3, err_msg=name)
        elif not name.startswith(("actors", "learner/probes")):
            # Rounding alone. One wrong step of the optimiser would move a weight by 1e-3.
            np.testing.assert_allclose(saved[name], expected, rtol=1e-3, atol=2e-4, err_msg=name)


@pytest.mark.parametrize("case", slow_except(CASES, "scout", "prior, tuned"))
def test_it_starts_learns_values_and_acts_as_the_jax_agent_does(case, monkeypatch):
    agent, drawn = agent_for(case), {}
    stepper = DenseStepper(agent, seed=3)
    stepper.begin()
    state = jax.jit(lambda: rounds.new_agent_state(agent, np.uint32(3)))()
    assert_same_learner(stepper.save(), state)

    def slots(replay, key, shape):
        """The kernel's own draws."""
        if len(shape) == 2:
            return drawn["batch"][: shape[1]].T
        sources = {agent.batch_size: drawn["batch"][0], len(drawn["fit"]): drawn["fit"]}
        return sources.get(shape[0], jnp.zeros(shape, jnp.int32))

    @jax.jit
    def one_round(state, seen, now, batch, fit):
        drawn.update(batch=batch, fit=fit)
        clock, first = rounds.clock_at(now, agent.actors, now / ROUNDS), jnp.zeros(2, bool)
        key = jax.random.key(0)
        # A clock that stands within a period of Thompson sampling keeps the kernel's draw.
        held = rounds.clock_at(1, 1, clock.progress)
        _, actions, _ = rounds.select_actions(
            agent, state, seen.obs, first, held, key, seen.next_allowed
        )
        state, stats = rounds.observe(agent, state, seen, clock, 0)
        return state, actions, stats, rounds.action_values(agent, state.learner, seen.obs[0])

    monkeypatch.setattr(Replay, "slots", slots)
    learner, totals = stepper.learner, np.zeros(2)
    for now, seen in zip(range(ROUNDS), experience(agent), strict=False):
        acted = stepper.act(seen.obs, np.zeros(2, bool), now / ROUNDS, seen.next_allowed)
        state = state._replace(actors=stepper.save().get("actors"))
        stepper.observe(seen, now / ROUNDS)
        batch, fit = (x.astype(np.int32) for x in (learner.batch.slots, learner.regression.slots))
        state, actions, stats, values = one_round(state, seen, now, batch, fit)
        totals += stats["loss"], stats["q_replay"]

        np.testing.assert_array_equal(acted, actions)
        np.testing.assert_allclose(stepper.values(seen.obs[0]), values, rtol=1e-3, atol=1e-3)

    assert_same_learner(stepper.save(), state)
    unflatten(state, stepper.save())
    updates, sums = stepper.drain()
    assert updates == 29
    np.testing.assert_allclose([sums["loss"][0], sums["q_replay"][0]], totals, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("case", slow_except(CASES, "scout", "prior, tuned"))
def test_a_copy_from_its_saved_state_carries_on_bit_for_bit(case):
    agent = agent_for(case)
    kept, reloaded = DenseStepper(agent, seed=1), DenseStepper(agent, seed=1)
    kept.begin()
    reloaded.begin()
    for now, seen in zip(range(ROUNDS), experience(agent), strict=False):
        if now % 7 == 0:
            saved, reloaded = reloaded.save(), DenseStepper(agent, seed=1)
            reloaded.begin(saved)
        for stepper in (kept, reloaded):
            stepper.act(seen.obs, seen.terminated, now / ROUNDS, seen.next_allowed)
            stepper.observe(seen, now / ROUNDS)

    np.testing.assert_equal(reloaded.save(), kept.save())


def test_no_setting_is_silently_passed_over():
    """A new one must be implemented and tested above, or else declined."""
    implemented = {*SHORT, *TUNED, *GREEDY, *BAYES, *PAIR}
    implemented |= {"discount", "learning_rate", "activation", "prefill_replay"}
    implemented |= {"appetite", "search_boost", "exploration_fraction", "novelty_table"}
    implemented |= {"row_learning_rate", "forgetting", "prior_std", "noise_std"}
    implemented |= {"scale_learning_rate", "shared_batch", "first_target", "diversity_probes"}
    implemented |= {"prior_scale", "prior_fan_in", "weight_init"}

    settings = {name for agent in support.AGENTS for name in settings_of(agent)}

    assert settings - implemented == set(support.NOT_IMPLEMENTED)
