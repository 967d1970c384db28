"""A video of a trained agent's first greedy episode."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import gymnasium
import jax
import numpy as np

from leadline.core.agent import Agent
from leadline.core.environment import Environment
from leadline.engines.episodes import LONGEST_EPISODE
from leadline.engines.greedy.compiled import Game, Play
from leadline.envs.gymnasium.filming import MODE
from leadline.envs.gymnasium_deep_sea import GymnasiumDeepSea
from leadline.envs.jax import bsuite_swingup, cartpole, drawing, swingup
from leadline.envs.jax.deep_sea import DeepSea
from leadline.errors import InputError
from leadline.trained import greedy
from leadline.trained.video_file import VideoFile

_USUAL_RATE = 30
_STEP_SECONDS = {
    cartpole.CartPole: cartpole.STEP_SECONDS,
    swingup.CartPoleSwingup: swingup.STEP_SECONDS,
    bsuite_swingup.BsuiteSwingup: bsuite_swingup.STEP_SECONDS,
}


def cannot_render(name: str) -> InputError:
    return InputError(
        f"{name} draws no pictures, so there can be no video. A Gymnasium environment needs the "
        f'render mode "{MODE}", and a leadline.Environment a method render(layout, state).'
    )


def _sea_rate(size: int) -> float:
    return max(4, size / 5)


def camera(video: VideoFile) -> Callable[[gymnasium.Env], None]:
    """For a Gymnasium environment."""
    cells: list[int] = []

    def shoot(env: gymnasium.Env) -> None:
        core = env.unwrapped
        if not video.has_room():
            return
        if isinstance(core, GymnasiumDeepSea) and env.render_mode != MODE:
            cells.append(core._row * core.size + core._column)
            picture: Any = drawing.deep_sea(core.size, cells, f"Step {len(cells) - 1}")
            return video.add(picture, _sea_rate(core.size))
        if env.render_mode != MODE:
            raise cannot_render(type(core).__name__)
        try:
            picture = env.render()
        except (gymnasium.error.DependencyNotInstalled, NotImplementedError) as error:
            raise InputError(f"{type(core).__name__} cannot render: {error!r}") from None
        video.add(picture, env.metadata.get("render_fps") or _USUAL_RATE)

    return shoot


def _painter(env: Any, layout: Any) -> tuple[Callable[[Play], Any], float]:
    """What draws each successive state of one episode, and the steps to show in a second."""
    cells: list[int] = []

    def caption(play: Play) -> str:
        return f"Step {int(play.time)}     Return {float(play.earned):.4g}"

    def sea(play: Play) -> np.ndarray:
        cells.append(int(play.state))
        return drawing.deep_sea(env.size, cells, caption(play))

    def cart(play: Play) -> np.ndarray:
        return drawing.cart_pole(env, np.asarray(play.state.motion), caption(play))

    if callable(getattr(env, "render", None)):
        return lambda play: env.render(layout, play.state), getattr(env, "render_fps", _USUAL_RATE)
    if isinstance(env, DeepSea):
        return sea, _sea_rate(env.size)
    for cls, seconds in _STEP_SECONDS.items():
        if isinstance(env, cls):
            return cart, 1 / seconds
    raise cannot_render(getattr(env, "source", None) or type(env).__name__)


def film_in_jax(
    video: VideoFile,
    agent: Agent,
    learner: Any,
    env: Environment,
    trained_seed: int,
    seed: int,
    masked: bool,
) -> None:
    """The first episode of `greedy.in_jax`."""
    layout = greedy.layout_of(env, trained_seed)
    paint, per_second = _painter(env, layout)
    game = Game.of(env, masked, layout, np.uint32(seed), 0)

    @eqx.filter_jit
    def step(game: Game, learner: Any, play: Play) -> Play:
        return game.step(play, greedy.values_in(game.env, agent, learner)(play.obs))

    play = game.begin()
    video.add(paint(jax.device_get(play)), per_second)
    while play.is_going(LONGEST_EPISODE) and video.has_room():
        play = step(game, learner, play)
        video.add(paint(jax.device_get(play)), per_second)
