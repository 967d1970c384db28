"""Videos show the episode that was scored. Each is decoded again and looked at."""

import os

import gymnasium
import imageio_ffmpeg
import jax.numpy as jnp
import numpy as np
import pytest
from simulators import Long
from support import setup_for, slow_except, train
from toys import Treadmill

import leadline
from leadline.engines.job import Run
from leadline.envs.jax import drawing
from leadline.envs.jax.cartpole import CartPole
from leadline.store.folder import Store
from leadline.trained import saved_agents, video_file


@pytest.fixture(autouse=True)
def no_fork(monkeypatch):
    """Otherwise the decoder runs Python in a fork, which JAX's threads can deadlock."""
    monkeypatch.setenv("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")


def kept(env, folder, settings=None, agent="dqn", steps=20):
    setup = setup_for(agent, env, None, settings, steps=steps)
    saved_agents.keep(Store(folder), Run(setup, 0), *train(setup, keep_agent=True))
    return Store(folder).agent_path(Run(setup, 0).id)


def decoded(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(x, np.uint8).reshape(height, width, 3) for x in reader])


def reddish(picture):
    """The rows and columns of the diver, or of the pole."""
    red, green, blue = np.moveaxis(picture.astype(int), 2, 0)
    return np.nonzero((red > 180) & (green < 110) & (blue < 70))


class Dimmer(Long):
    """Grows brighter with each step, in a picture whose sides are odd."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.full((31, 45, 3), 50 * self.steps, np.uint8)


class JaxDimmer(Treadmill):
    render_fps = 2

    def render(self, layout, state):
        return jnp.full((32, 32, 3), 50 * state, jnp.uint8)


@pytest.mark.parametrize("suffix", slow_except([".mp4", ".webm", ".gif"], ".mp4"))
def test_a_video_has_the_first_state_each_step_and_a_second_more_of_the_last(suffix, tmp_path):
    env, video = Dimmer(4), tmp_path / f"play{suffix}"

    scored = leadline.evaluate(kept(env, tmp_path), env, episodes=3, video=video)

    np.testing.assert_allclose(decoded(video)[:, 9, 9, 0], [0, 50, 100, 150, *[200] * 3], atol=4)
    assert (scored.video, scored.score, env.render_mode) == (video, 4, None)


@pytest.mark.slow
def test_an_environment_in_jax_may_draw_itself_and_a_long_episode_is_cut(tmp_path, monkeypatch):
    file, video = kept(JaxDimmer, tmp_path), tmp_path / "play.mp4"
    leadline.evaluate(file, JaxDimmer, episodes=1, video=video)
    np.testing.assert_allclose(decoded(video)[:6, 9, 9, 0], 50 * np.arange(6), atol=4)

    monkeypatch.setattr(video_file, "MOST_FRAMES", 3)
    scored = leadline.evaluate(file, JaxDimmer, episodes=1, video=video)

    assert (len(decoded(video)), scored.score) == (3 + 2, 5)
    assert "stops after 3 frames" in scored.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "settings"),
    [("deep-sea", {"env.size": 5}), ("gymnasium:leadline/DeepSea-v0", {"env.hardness": 5})],
)
def test_a_diver_that_has_learnt_goes_down_the_diagonal(env, settings, tmp_path):
    file = kept(env, tmp_path, settings, "scout-dqn", 4000)

    scored = leadline.evaluate(file, episodes=1, video=tmp_path / "sea.mp4")

    assert scored.success_rate == 1
    for step, frame in enumerate(decoded(scored.video)[:5]):
        rows, columns = reddish(frame)
        assert rows.max() // 120 == columns.max() // 120 == step


@pytest.mark.slow
@pytest.mark.parametrize(("env", "per_second"), [("cartpole", 50), ("gymnasium:CartPole-v1", 50)])
def test_the_video_is_as_long_as_the_first_episode_that_is_scored(env, per_second, tmp_path):
    file = kept(env, tmp_path)

    filmed = leadline.evaluate(file, episodes=1, seed=7, video=tmp_path / "pole.mp4")

    assert filmed.score == leadline.evaluate(file, episodes=1, seed=7).score
    assert len(decoded(filmed.video)) == 1 + filmed.score + per_second


def test_the_pole_is_drawn_where_the_cart_is_and_leans_as_it_does():
    middle, moved, leaning, hanging = (
        np.mean(reddish(drawing.cart_pole(CartPole(), np.array([x, 0, angle, 0]), "")), axis=1)
        for x, angle in [(0, 0), (1, 0), (0, 0.5), (0, np.pi)]
    )

    assert middle[1] == pytest.approx(300, abs=1) and moved[1] == pytest.approx(375, abs=1)
    assert leaning[1] > 310 and middle[0] < 150 < hanging[0]


class Smudge(Dimmer):
    def render(self):
        return super().render() if self.steps < 2 else None


class Unlit(Dimmer):
    """Was made with no render mode, and so built nothing to draw on."""

    def render(self):
        return None


@pytest.mark.skipif(os.name == "nt", reason="The stand-in for ffmpeg is a shell script.")
@pytest.mark.parametrize("reading", ["cat > /dev/null", "true"])
def test_a_failure_of_ffmpeg_is_an_error_and_leaves_the_old_video(reading, tmp_path, monkeypatch):
    file, video, ffmpeg = kept(Dimmer(4), tmp_path), tmp_path / "old.mp4", tmp_path / "ffmpeg"
    ffmpeg.write_text(f'#!/bin/sh\nfor out; do :; done\n{reading}\necho half > "$out"\nexit 1\n')
    ffmpeg.chmod(0o700)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(ffmpeg))
    video.write_text("old")
    before = set(tmp_path.iterdir())

    with pytest.raises(leadline.StoreError, match="ffmpeg failed"):
        leadline.evaluate(file, Dimmer(4), episodes=1, video=video)

    assert video.read_text() == "old" and set(tmp_path.iterdir()) == before


def test_what_cannot_be_filmed_gets_one_error_and_leaves_an_old_video_alone(tmp_path):
    file, folder = kept(Dimmer(4), tmp_path), tmp_path / "videos"
    folder.mkdir()
    (folder / "old.mp4").write_text("old")
    for env, name, message in [
        (Dimmer(4), "old.avi", "must end in"),
        (Dimmer(4), "absent/old.mp4", "folder that exists"),
        (Long(4), "old.mp4", "Long draws no pictures"),
        (Unlit(4), "old.mp4", 'Unlit draws no pictures.*render_mode="rgb_array"'),
        (Smudge(4), "old.mp4", "render gave None"),
        (gymnasium.vector.SyncVectorEnv([Dimmer]), "old.mp4", "single environment"),
    ]:
        with pytest.raises(leadline.InputError, match=message):
            leadline.evaluate(file, env, video=folder / name)

    assert [path.read_text() for path in folder.iterdir()] == ["old"]
