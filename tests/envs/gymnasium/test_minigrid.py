"""MiniGrid's own observations and goal."""

import re
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from minigrid import wrappers

import leadline
from leadline.config.building import build_env
from leadline.core.global_random import OwnGlobalRandom
from leadline.core.task import Dense
from leadline.envs.gymnasium.environment import GymnasiumEnvironment
from leadline.envs.gymnasium.spaces import Codec

EMPTY = "minigrid:MiniGrid-Empty-5x5-v0"
RIGHT, FORWARD = 1, 2


def test_features_are_minigrids_own_one_hot_planes_and_the_direction():
    env = gymnasium.make("MiniGrid-DoorKey-5x5-v0")
    codec, planes = Codec.from_json(Codec.of(env).to_json()), wrappers.OneHotPartialObsWrapper(env)
    assert codec == Codec.of(env)
    for seed in range(5):
        obs, _ = env.reset(seed=seed)
        features = np.asarray(codec.task.observations.features(codec.encode(obs)))

        cells = features[:-4].reshape(7, 7, 21)
        np.testing.assert_equal(cells[..., :20], planes.observation(obs)["image"])
        np.testing.assert_equal(features[-4:], np.eye(4)[obs["direction"]])


def test_a_full_view_is_read_in_every_direction():
    env = wrappers.FullyObsWrapper(gymnasium.make("MiniGrid-Empty-8x8-v0"))
    env.reset(seed=0)
    for obs in (env.step(RIGHT)[0] for _ in range(4)):
        assert Codec.of(env).encode(obs).tolist() == [*obs["image"].ravel(), obs["direction"]]


def test_what_is_not_codes_is_refused():
    env = gymnasium.make(EMPTY)
    for wrapper in (wrappers.RGBImgPartialObsWrapper, wrappers.OneHotPartialObsWrapper):
        with pytest.raises(leadline.InputError, match="ImgObsWrapper"):
            Codec.of(wrapper(env))
    with pytest.raises(leadline.InputError, match="out of range"):
        Codec.of(env).encode({"image": np.full((7, 7, 3), 6), "direction": 0})


def test_observations_without_a_mission_are_read_as_in_the_first_release():
    env = gymnasium.make(EMPTY)
    filtered = gymnasium.wrappers.FilterObservation(env, ["image", "direction"])

    assert Codec.of(wrappers.ImgObsWrapper(env)).task.observations == Dense((7, 7, 3), "uint8")
    assert Codec.of(filtered).task.observations == Dense((7 * 7 * 3 + 4,))


def last_step(source, actions):
    env = build_env(GymnasiumEnvironment, source, {})
    assert env.has_success
    with OwnGlobalRandom():
        simulator = env.open(0, env.actors or 1)
        simulator.start()
        *before, last = [simulator.step(np.full(env.actors or 1, x)).step for x in actions]
    assert not any(step.success.any() for step in before)
    return last


@pytest.mark.parametrize("way", ["id", "instance", AutoresetMode.SAME_STEP])
def test_reaching_the_goal_is_success(way):
    if isinstance(way, AutoresetMode):
        source = SyncVectorEnv([lambda: gymnasium.make(EMPTY)] * 2, autoreset_mode=way)
    else:
        source = EMPTY if way == "id" else gymnasium.make(EMPTY)

    assert last_step(source, [FORWARD, FORWARD, RIGHT, FORWARD, FORWARD]).success.all()


def test_lava_is_no_success():
    step = last_step("minigrid:MiniGrid-DistShift1-v0", [FORWARD, FORWARD])

    assert step.terminated[0] and not step.success[0]


def test_without_minigrid_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minigrid", None)
    with pytest.raises(leadline.InputError, match=r"\.\[minigrid\]"):
        build_env(GymnasiumEnvironment, EMPTY, {})


@pytest.mark.slow
def test_an_agent_is_trained_by_id_and_then_evaluated_and_driven(tmp_path):
    options = {"steps": 1500, "engine": "jax", "keep_agents": True, "workers": 1}
    results = leadline.run("dqn", f"gymnasium:{EMPTY}", out=tmp_path, **options)
    assert results.discovered == 1

    env = gymnasium.make(EMPTY)
    by_id, given = (leadline.evaluate(results.agents[0], x, episodes=1) for x in (None, env))
    assert by_id == given and by_id.success_defined

    obs, _ = env.reset(seed=0)
    new = leadline.Explorer("dqn", env.observation_space, env.action_space)
    for agent in (new, leadline.Explorer.load(results.agents[0])):
        steps = agent.steps
        agent.observe(obs, agent.act(obs), 0.0, obs, False)
        assert agent.steps == steps + 1 and agent.q_values(obs).mean.shape == (7,)


@pytest.mark.parametrize("name", ["GoToDoor-5x5", "Fetch-5x5-N2", "PutNear-6x6-N2", "LockedRoom"])
def test_each_mission_has_codes_of_its_own(name):
    env = gymnasium.make(f"MiniGrid-{name}-v0")
    codec, view = Codec.from_json(Codec.of(env).to_json()), env.reset(seed=0)[0]
    missions = {env.reset(seed=seed)[0]["mission"] for seed in range(40)}

    codes = {codec.encode(view | {"mission": mission}).tobytes() for mission in missions}

    assert len(codes) == len(missions) > 3


def test_missions_reach_the_agent_from_a_vector_too():
    def make():
        return gymnasium.make("MiniGrid-GoToDoor-5x5-v0")

    with OwnGlobalRandom():
        obs = build_env(GymnasiumEnvironment, SyncVectorEnv([make] * 2), {}).open(0, 2).start()

    assert obs[:, 7 * 7 * 3 + 1].all()


def test_an_agent_that_learnt_without_the_mission_is_not_shown_it():
    old, new = (Codec.of(gymnasium.make(f"MiniGrid-{x}-5x5-v0")) for x in ("Empty", "GoToDoor"))

    assert new.in_the_order_of(old) == old != new


def test_a_mission_in_free_text_is_refused_with_remedies_that_work():
    name = "minigrid:BabyAI-GoToObj-v0"
    with pytest.raises(leadline.InputError, match="free text") as refusal:
        build_env(GymnasiumEnvironment, name, {})

    remedies = re.findall(r"minigrid\S+Wrapper|FilterObservation{.*}", str(refusal.value))
    assert [
        build_env(GymnasiumEnvironment, name, {"wrappers": x}).task.actions for x in remedies
    ] == [7, 7]


def test_a_symbolic_view_is_its_objects_and_the_direction():
    env = wrappers.SymbolicObsWrapper(gymnasium.make("MiniGrid-DoorKey-5x5-v0"))
    codec, (obs, _) = Codec.from_json(Codec.of(env).to_json()), env.reset(seed=0)

    assert codec.encode(obs).tolist() == [*obs["image"][..., 2].ravel() + 1, obs["direction"]]
