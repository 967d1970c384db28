"""A video of a trained agent's first greedy episode."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import gymnasium
import jax
import numpy as np

from leadline.core.environment import Environment
from leadline.engines.jax.greedy import Game
from leadline.envs.gymnasium.filming import MODE
from leadline.envs.gymnasium_deep_sea import GymnasiumDeepSea
from leadline.envs.jax import bsuite_swingup, cartpole, drawing, swingup
from leadline.envs.jax.deep_sea import DeepSea
from leadline.errors import InputError
from leadline.trained.video_file import VideoFile

_USUAL_RATE = 30
_STEP_SECONDS = {
    cartpole.CartPole: cartpole.STEP_SECONDS,
    swingup.CartPoleSwingup: swingup.STEP_SECONDS,
    bsuite_swingup.BsuiteSwingup: bsuite_swingup.STEP_SECONDS,
}


def cannot_render(name: str) -> InputError:
    return InputError(
        f"{name} draws no pictures, so there can be no video. Make a Gymnasium environment with "
        f'render_mode="{MODE}", or give a leadline.Environment a method render(layout, state).'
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
        if picture is None and not video.frames:
            raise cannot_render(type(core).__name__)
        video.add(picture, env.metadata.get("render_fps") or _USUAL_RATE)

    return shoot


def _painter(env: Any, layout: Any) -> tuple[Callable[[Any, str], Any], float]:
    """What draws each successive state of one episode, and the steps to show in a second."""
    cells: list[int] = []

    def sea(state: Any, caption: str) -> np.ndarray:
        cells.append(int(state))
        return drawing.deep_sea(env.size, cells, caption)

    def cart(state: Any, caption: str) -> np.ndarray:
        return drawing.cart_pole(env, state.motion, caption)

    if callable(getattr(env, "render", None)):
        return lambda state, _: env.render(layout, state), getattr(env, "render_fps", _USUAL_RATE)
    if isinstance(env, DeepSea):
        return sea, _sea_rate(env.size)
    for cls, seconds in _STEP_SECONDS.items():
        if isinstance(env, cls):
            return cart, 1 / seconds
    raise cannot_render(getattr(env, "source", None) or type(env).__name__)


def film_in_jax(video: VideoFile, game: Game, env: Environment) -> None:
    """The game's first episode."""
    layout, index = game.layout, jax.numpy.int32(0)
    paint, per_second = _painter(env, layout)
    play, step = game.begin(layout, index), eqx.filter_jit(Game.step)
    while video.has_room():
        state = jax.tree.map(lambda leaf: leaf[0], play.position.state)
        caption = f"Step {int(play.time)}     Return {float(play.earned.value):.4g}"
        video.add(paint(jax.device_get(state), caption), per_second)
        if not game.is_going(play):
            break
        play = step(game, layout, index, play)
