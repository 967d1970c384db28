"""Making a Gymnasium environment so that it hands over a picture of each step."""

import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium

from leadline.envs.gymnasium.recipes import Recipe, Registered
from leadline.errors import InputError

# Is shown the environment after its first reset, and after each step.
Camera = Callable[[gymnasium.Env], None]
MODE = "rgb_array"


class Filmed(gymnasium.Wrapper):
    """A simulator resets as soon as an episode ends, so only a wrapper can see its last state."""

    def __init__(self, env: gymnasium.Env, camera: Camera) -> None:
        super().__init__(env)
        self._camera, self._resets = camera, 0

    def reset(self, **arguments: Any) -> Any:
        answer = self.env.reset(**arguments)
        self._resets += 1
        if self._resets == 1:
            self._camera(self.env)
        return answer

    def step(self, action: Any) -> Any:
        answer = self.env.step(action)
        if self._resets == 1:
            self._camera(self.env)
        return answer


def filmed(recipe: Recipe, camera: Camera, is_copy: bool) -> gymnasium.Env:
    """The environment, rendering to arrays if it can. The `camera` sees its first episode."""
    env = recipe.make()
    if not isinstance(env, gymnasium.Env):
        raise InputError("A video needs a single environment. Give one that is not a vector.")
    if env.render_mode != MODE and MODE in env.metadata.get("render_modes", ()):
        if isinstance(recipe.maker, Registered):
            env.close()
            arguments = recipe.arguments | {"render_mode": MODE}
            env = dataclasses.replace(recipe, arguments=arguments).make()
        elif is_copy:
            env.unwrapped.render_mode = MODE
    return Filmed(env, camera)
