"""Memory and files follow the job, and not the most that a setting allows."""

import subprocess
import sys
import zipfile

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import leadline
from leadline.engines.replay_sizes import resized

SCREEN = Box(0, 255, (32, 32, 4), np.uint8)
SMALL = {"agent.hidden_sizes": "8", "agent.batch_size": 4, "agent.learning_starts": 10}


def unpacked_bytes(file):
    with zipfile.ZipFile(file) as archive:
        return sum(entry.file_size for entry in archive.infolist())


def drive(agent, space, steps, seed=0):
    space.seed(seed)
    obs, actions = space.sample(), []
    for _ in range(steps):
        actions.append(agent.act(obs))
        agent.observe(obs, actions[-1], 1.0, obs := space.sample(), False)
    return actions


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["scout-dqn", "neural-linear"])
def test_an_explorer_with_many_features_needs_room_for_its_planned_steps_alone(agent, tmp_path):
    space = Box(0, 1, (20_000,))
    explorer = leadline.Explorer(agent, space, Discrete(2), planned_steps=1000)
    drive(explorer, space, 5)

    explorer.save(tmp_path / "agent.npz")

    assert unpacked_bytes(tmp_path / "agent.npz") < 200e6  # 1,000 rows alone would be 80 MB more.


def test_a_save_holds_only_the_rows_that_were_filled(tmp_path):
    space = Box(0, 1, (4,))
    explorer = leadline.Explorer("dqn", space, Discrete(2), settings=SMALL)
    drive(explorer, space, 20)

    explorer.save(tmp_path / "agent.npz")

    assert unpacked_bytes(tmp_path / "agent.npz") < 30_000


@pytest.mark.slow
def test_past_its_planned_steps_an_explorer_forgets_nothing_and_keeps_each_image_once(tmp_path):
    file, settings = tmp_path / "agent.npz", SMALL | {"agent.update_period": 50}
    explorer = leadline.Explorer("dqn", SCREEN, Discrete(2), settings=settings, planned_steps=10)
    drive(explorer, SCREEN, 1000)
    explorer.save(file)
    loaded = leadline.Explorer.load(file)

    assert drive(explorer, SCREEN, 300, seed=1) == drive(loaded, SCREEN, 300, seed=1)

    loaded.save(file)
    SCREEN.seed(0)
    with np.load(file) as saved:
        assert saved["learner/replay/added"] == 1300
        assert saved["learner/replay/frames/items"].shape == (1302, *SCREEN.shape)
        np.testing.assert_array_equal(saved["learner/replay/frames/items"][0], SCREEN.sample())


@pytest.mark.parametrize("rows", [6, 10, 20])
def test_images_that_earlier_releases_kept_twice_are_numbered(rows):
    obs = np.roll(np.uint8([0, 1, 2, 10, 11, 12, 13, 20, 21, 22]), 3).reshape(10, 1, 1, 1)
    items = {"learner/replay/items/obs": obs, "learner/replay/items/next_obs": obs + 1}
    shapes = dict.fromkeys(items, (rows,)) | {"learner/replay/frames/items": (rows + 4, 1, 1, 1)}

    new = resized(items | {"learner/replay/added": np.int32(13)}, shapes)

    frames, count = new["learner/replay/frames/items"].ravel(), new["learner/replay/added"]
    for name, images in items.items():
        assert [*frames[new[name][:count]]] == [*np.roll(images.ravel(), -3)[-rows:]]


class Screen(gymnasium.Env):
    """Pays for saying whether it is bright."""

    observation_space, action_space = SCREEN, Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.step(0)[0], {}

    def step(self, action):
        reward, self.steps = float(action == getattr(self, "bright", 0)), self.steps + 1
        self.bright = self.np_random.integers(2)
        return (
            np.full(SCREEN.shape, 200 * self.bright, np.uint8),
            reward,
            self.steps > 20,
            False,
            {},
        )


@pytest.mark.slow
def test_an_agent_learns_from_images_and_hands_them_on(tmp_path):
    settings = {"agent.hidden_sizes": "8", "agent.batch_size": 16, "agent.discount": 0.0}
    settings |= {"agent.actors": 2}
    asked = {"out": tmp_path, "keep_agents": True, "workers": 1}
    first = leadline.run("dqn", Screen, settings=settings, steps=2000, **asked)
    second = leadline.run("dqn", Screen, start_from=first.agents[0], steps=100, **asked)

    assert "with 2,000 transitions" in second.notes[0]
    assert leadline.evaluate(second.agents[0], Screen, episodes=3).score == 20


ATARI = """
import resource, sys, ale_py, gymnasium, leadline, numpy as np, psutil
from gymnasium import wrappers

def make():
    import ale_py
    env = gymnasium.make("ALE/Pong-v5", obs_type="grayscale")
    shrunk = lambda screen: screen[np.arange(84) * 210 // 84][:, np.arange(84) * 160 // 84]
    space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    return wrappers.FrameStackObservation(wrappers.TransformObservation(env, shrunk, space), 4)

results = leadline.run("scout-dqn", make, steps=1000, out=sys.argv[1], keep_agents=True)
family = psutil.Process(), *psutil.Process().children(recursive=True)
status = (open(f"/proc/{x.pid}/status").read().partition("VmHWM:")[2] for x in family)
peaks = [1024 * int(text.split()[0]) for text in status if text]
print(results.env_steps, sum(peaks), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads each process's peak from /proc")
def test_a_thousand_steps_of_atari_need_under_two_gigabytes_in_all(tmp_path):
    pytest.importorskip("ale_py")
    words = [sys.executable, "-c", ATARI, tmp_path]

    done = subprocess.run(words, capture_output=True, text=True, check=True)

    steps, of_the_living, of_the_ended = map(int, done.stdout.split()[-3:])
    assert steps == 1000 and of_the_living + of_the_ended < 2e9
    assert "Overriding" not in done.stderr
