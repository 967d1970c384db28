import numpy as np
import pytest
from support import setup_for
from toys import Drifter

import leadline
from leadline.core.task import OneHot
from leadline.envs.gymnasium.bsuite import BsuiteEnvironment
from leadline.errors import InputError

csv_load = pytest.importorskip("bsuite.logging.csv_load")


def test_deep_sea_is_one_hot_and_bsuites_loader_reads_its_logs(tmp_path, capsys):
    env = BsuiteEnvironment(source="deep_sea/0", log_dir=str(tmp_path))
    assert (env.task.observations, env.default_episodes) == (OneHot(100), 10_000)
    right = np.random.RandomState(42).binomial(1, 0.5, 100)
    simulator = env.open(3, 1)
    obs = simulator.start()
    for good in (True, False, True):
        for row in range(10):
            assert obs == 10 * row + row * good
            advance = simulator.step(right[obs] if good else 1 - right[obs])
            assert advance.step.success == (good and row == 9)
            assert advance.step.terminated == advance.first == (row == 9)
            obs = advance.obs
        assert advance.step.obs == 100
    simulator.close()
    assert capsys.readouterr().out == ""

    logs, _ = csv_load.load_bsuite(str(tmp_path / "seed-3"))
    assert logs["bsuite_id"].tolist() == ["deep_sea/0"] * 3
    assert logs["total_bad_episodes"].tolist() == [0, 1, 1]
    np.testing.assert_allclose(logs["total_return"], [0.99, 0.99, 1.98])


@pytest.mark.parametrize(
    "name", ["deep_sea_stochastic/0", "catch_noise/0", "cartpole/0", "memory_len/3"]
)
def test_chance_follows_the_seed(name):
    env = BsuiteEnvironment(source=name)

    def play(seed):
        simulator = env.open(seed, 1)
        simulator.start()
        steps = [simulator.step(np.zeros(1, int)).step for _ in range(100)]
        return [(step.obs.tolist(), step.reward.item()) for step in steps]

    assert play(0) == play(0) != play(1)


def test_what_cannot_run_is_refused(monkeypatch):
    def offline(*_):
        raise OSError("no network")

    with pytest.raises(InputError, match="nearest is 'deep_sea/"):
        BsuiteEnvironment(source="deep_sea")
    with pytest.raises(InputError, match=r"agent\.actors=2"):
        setup_for("dqn", "bsuite:catch/0", settings={"agent.actors": 2})
    monkeypatch.setattr("bsuite.bsuite.load", offline)
    with pytest.raises(InputError, match="could not get the data"):
        BsuiteEnvironment(source="mnist/0")


@pytest.mark.parametrize("name", ["mnist/0", "mnist_noise/0"])
def test_bright_pixels_stay_bright(name, monkeypatch):
    digits = np.full((4, 28, 28), 255, np.uint8).view(np.int8), np.zeros(4, np.uint8)
    monkeypatch.setattr("bsuite.utils.datasets.load_mnist", lambda: (digits, digits))

    assert (BsuiteEnvironment(source=name).open(0, 1).start() == 1).all()


@pytest.mark.slow
def test_each_version_of_an_agent_has_its_own_logs(tmp_path):
    class Edited(Drifter):
        version = 1

    for version, fresh in [(1, False), (2, False), (2, True)]:
        Edited.version = version
        leadline.run(Edited, "bsuite:bandit/0", episodes=3, out=tmp_path, fresh=fresh, workers=1)

    assert len(list(tmp_path.glob("bsuite/*/seed-0/*.csv"))) == 3
