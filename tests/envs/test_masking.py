"""Action masks in whole runs, on JAX and on Python environments."""

import dataclasses
import pkgutil

import gymnasium
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from support import outcomes, setup_for, train
from toys import Drifter, Treadmill

import leadline
from leadline import OneHot, Step, Task
from leadline.config.registry import AGENTS
from leadline.engines import rounds
from leadline.engines.job import Run
from leadline.engines.trees import unflatten
from leadline.store import files
from leadline.store.folder import Store
from leadline.testing import check_agent, check_environment
from leadline.trained import saved_agents

PRIZE, STEPS = 5.0, 600
LEARNERS = [x for x in AGENTS if issubclass(pkgutil.resolve_name(AGENTS[x]), leadline.ReplayAgent)]
QUICK = {"learning_starts": 50, "update_period": 1, "learning_rate": 0.01}
QUICK |= {"batch_size": 16, "replay_capacity": STEPS}


class Vault(leadline.Environment):
    """Action 2 wins a prize in the vault, but is allowed only in episodes that begin there.

    The others begin in the hall, pass to the vault, and end with −1. The vault looks the same in
    both, so an agent learns the prize's value there and must not bootstrap from it.
    """

    @property
    def task(self):
        return Task(OneHot(2), actions=3)

    def reset(self, layout, key):
        inside = jr.bernoulli(key)
        return (inside, inside), jnp.int32(inside), jnp.array([inside, True, inside])

    def step(self, layout, state, action, key):
        inside, may = state
        reward = jnp.where(inside, jnp.where(action == 2, PRIZE, -1.0), 0.0)
        metrics = {"forbidden": ~may & ((action == 2) | (~inside & (action == 0)))}
        step = Step(1, reward, inside, metrics=metrics, action_mask=jnp.array([1, 1, 0]) * ~inside)
        return (jnp.array(True), may), step


class PythonVault(gymnasium.Env):
    observation_space, action_space = Discrete(2), Discrete(3)

    def __init__(self, strict=True):
        self.strict = strict

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.inside = int(self.np_random.integers(2))
        self.mask = [self.inside, 1, self.inside]
        return self.inside, {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action] or not self.strict
        reward = (PRIZE if action == 2 else -1.0) * self.inside
        over, self.inside, self.mask = bool(self.inside), 1, [1, 1, 0]
        return 1, reward, over, False, {"action_mask": self.mask}


VAULTS = {"jax": Vault, "simulator": PythonVault}


@pytest.mark.slow
@pytest.mark.parametrize("kind", VAULTS)
@pytest.mark.parametrize("agent", LEARNERS)
def test_no_agent_takes_a_forbidden_action_or_bootstraps_from_one(agent, kind):
    settings = {f"agent.{name}": x for name, x in QUICK.items()}
    if agent in ("bootstrapped-dqn", "prior-dqn"):
        settings["agent.ensemble_size"] = 2
    if agent == "bayesian-dqn":
        settings |= {"agent.posterior_period": 100, "agent.sample_period": 3}
    setup = setup_for(agent, VAULTS[kind], None, settings, steps=STEPS, engine="jax")

    (update,) = train(setup, keep_agent=True)

    shapes = jax.eval_shape(lambda: rounds.new_agent_state(setup.agent, np.uint32(0)))
    learner = jax.device_put(unflatten(shapes, update.agent).learner)
    values = jax.jit(jax.vmap(lambda obs: setup.agent.values(learner, obs)[0]))
    hall, vault = values(jnp.arange(2))
    assert kind == "simulator" or update.outcome.metrics["mean_forbidden"] == 0
    # The hall is worth about −1, and would be worth about the prize if that were bootstrapped from.
    assert vault[2] > PRIZE / 2 and hall[1] < 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", VAULTS)
def test_evaluation_uses_masks_as_training_did_unless_told_otherwise(kind, tmp_path):
    env = Vault if kind == "jax" else PythonVault(strict=False)
    settings = {f"agent.{name}": x for name, x in QUICK.items()}
    setup = setup_for("dqn", env, None, settings, steps=STEPS, engine="jax")
    (update,), store = train(setup, keep_agent=True), Store(tmp_path)
    saved_agents.keep(store, run := Run(setup, 0), update)
    path = store.agent_path(run.id)

    masked = leadline.evaluate(path, env, episodes=200)
    unmasked = leadline.evaluate(path, env, episodes=10, settings={"env.action_mask": False})

    # Half of the episodes win. The deviation of the mean of 200 is 0.21.
    assert masked.score == pytest.approx((PRIZE - 1) / 2, abs=0.7) and unmasked.score == PRIZE
    for notes in (setup.notes + update.outcome.notes, masked.notes):
        assert "masks were used" in " ".join(notes)
    assert "ignored" in " ".join(unmasked.notes)

    # As the first release saved it.
    arrays, facts = files.read_arrays(path)
    del facts["masked"]
    facts["origin"]["env_settings"].pop("action_mask", None)
    files.write_arrays(path, arrays, facts)
    assert leadline.evaluate(path, env, episodes=10).score == PRIZE


def test_only_masked_runs_record_the_setting():
    for env, masked in [("gymnasium:Taxi-v4", True), (Vault, True), (Treadmill, False)]:
        default, off = (setup_for("dqn", env, None, x) for x in ({}, {"env.action_mask": "false"}))

        assert (default.agent.task.masked, off.agent.task.masked) == (masked, False)
        assert ("env.action_mask" in default.config.settings) == masked
        assert "env.action_mask" not in off.config.settings
        assert (default.config.id != off.config.id) == masked
    assert "env.action_mask" not in setup_for("dqn", "gymnasium:CartPole-v1").config.settings


@pytest.mark.parametrize("env", [Vault, "gymnasium:Taxi-v4"], ids=["jax", "simulator"])
def test_an_agent_that_takes_no_masks_is_refused_until_they_are_turned_off(env):
    with pytest.raises(leadline.InputError, match=r"no argument `allowed`.*env.action_mask=false"):
        setup_for(Drifter, env, steps=100)
    setup = setup_for(Drifter, env, None, {"env.action_mask": False}, steps=100)

    (outcome,) = outcomes(setup)
    assert outcome.env_steps == 100 and outcome.metrics.get("mean_forbidden", 1) > 0


class First(Drifter):
    """Takes the first action that is allowed."""

    def act(self, learner, actor, obs, first, clock, key, allowed=None):
        return None, 0 if allowed is None else allowed.argmax(), {}


def vault_giving(mask):
    class Changed(Vault):
        def reset(self, layout, key):
            return super().reset(layout, key)[:2]

        def step(self, layout, state, action, key):
            state, step = super().step(layout, state, action, key)
            return state, step._replace(action_mask=jnp.array(mask))

    return Changed


@pytest.mark.parametrize(
    ("mask", "fault"),
    [
        ([1, 1], r"shape \(2,\)"),
        ([0, 0, 0], "allows no action"),
        pytest.param([0, 1, -np.inf], "0 and 1", marks=pytest.mark.slow),
    ],
)
def test_a_bad_mask_from_jax_is_refused(mask, fault):
    with pytest.raises(leadline.InputError, match=fault):
        outcomes(setup_for(First, vault_giving(mask), steps=50, engine="jax"))
    with pytest.raises(AssertionError, match=fault):
        check_environment(vault_giving(mask), steps=50)


@pytest.mark.slow
def test_a_masked_run_in_jax_resumes_exactly():
    setup = setup_for(First, Vault, None, {"agent.actors": 3}, steps=60, engine="jax")

    (whole,), (resumed,) = outcomes(setup), outcomes(setup, seconds=0)

    assert whole.metrics["mean_forbidden"] == 0
    np.testing.assert_equal(*(vars(dataclasses.replace(x, seconds=0)) for x in (whole, resumed)))


def test_the_checks_keep_to_masks_and_catch_an_agent_that_does_not():
    class Heedless(Drifter):
        def act(self, learner, actor, obs, first, clock, key, allowed=None):
            return None, 0, {}

    check_environment(PythonVault, steps=50)
    check_environment(Vault, steps=50)
    check_agent(First, observations="one-hot", steps=10, learns=False)
    with pytest.raises(AssertionError, match="forbade"):
        check_agent(Heedless, observations="one-hot", steps=10, learns=False)
