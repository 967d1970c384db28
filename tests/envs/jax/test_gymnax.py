import sys

import cloudpickle
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import pytest

import leadline
from leadline.envs.jax.gymnax import GymnaxEnvironment
from leadline.errors import InputError

gymnax = pytest.importorskip("gymnax")


@pytest.mark.parametrize("name", ["CartPole-v1", "Breakout-MinAtar", "FrozenLake-misc"])
@pytest.mark.slow
def test_steps_agree_with_gymnax_and_end_on_the_true_successor(name):
    env, (oracle, params) = GymnaxEnvironment(source=name), gymnax.make(name)
    state, _ = env.reset(None, jr.key(0))
    step, seen = jax.jit(lambda *args: env.step(None, *args)), env.task.observations
    for key in jr.split(jr.key(1), 100):
        *_, reward, terminated, truncated, info = oracle.step(key, state.inner, 0, params)
        state, ours = step(state, jnp.int32(0), jr.split(key)[0])
        final = info["final_observation"]
        np.testing.assert_allclose(seen.features(ours.obs) if final.ndim else ours.obs, final, 1e-5)
        assert (ours.reward, ours.terminated, ours.truncated) == (reward, terminated, truncated)
        if terminated or truncated:
            break
    assert ours.terminated or ours.truncated


def test_options_set_parameters_and_a_time_limit_only_truncates():
    options = '{"max_steps_in_episode": 3}'
    env = GymnaxEnvironment(source="CartPole-v1", options=options, success_return=3.0)
    state, _ = env.reset(None, jr.key(0))
    _, steps = jax.lax.scan(lambda s, a: env.step(None, s, a, jr.key(0)), state, jnp.arange(3) % 2)
    assert steps.truncated.tolist() == steps.success.tolist() == [False, False, True]
    assert not steps.terminated.any()
    sea = GymnaxEnvironment(source="DeepSea-bsuite", options='{"size": 5}')
    assert sea.task.observations.shape == (25,)


def test_copies_share_one_compilation():
    env = GymnaxEnvironment(source="CartPole-v1")
    copies = [env, GymnaxEnvironment(source=env.source), cloudpickle.loads(cloudpickle.dumps(env))]
    assert len({jax.tree.structure(copy) for copy in copies}) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "Breakout"}, "nearest is 'Breakout-MinAtar'"),
        ({"source": "CartPole-v1", "options": '{"gravty": 1}'}, "env.options.*gravty"),
    ],
)
def test_what_cannot_run_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        GymnaxEnvironment(**settings)


def test_its_mnist_bandit_is_refused_before_it_can_download(monkeypatch):
    monkeypatch.setattr(gymnax, "make", lambda *_: pytest.fail("it was constructed"))
    with pytest.raises(InputError, match="Use mnist"):
        GymnaxEnvironment(source="MNISTBandit-bsuite")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnax", None)
    with pytest.raises(InputError, match=r"pip install \"\.\[gymnax\]\""):
        GymnaxEnvironment(source="CartPole-v1")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shape"), [("Pendulum-v1", (1,)), ("PointRobot-misc", (2,))])
def test_continuous_actions_train_evaluate_and_serve(name, shape, tmp_path):
    leadline.testing.check_environment(f"gymnax:{name}")
    results = leadline.run("dqn", f"gymnax:{name}", steps=600, out=tmp_path, keep_agents=True)

    assert leadline.evaluate(results.agents[0], episodes=2).episodes == 2
    explorer = leadline.Explorer.load(results.agents[0])
    obs = np.zeros(explorer._agent.task.observations.shape)
    assert explorer.act(obs).shape == shape and explorer.act(obs).dtype == np.float32
