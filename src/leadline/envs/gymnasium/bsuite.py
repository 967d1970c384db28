"""Environments from bsuite, logged as bsuite's own analysis expects."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from leadline.core.environment import HostEnvironment, Simulator
from leadline.core.keys import host_stream
from leadline.core.settings import internal, setting
from leadline.core.task import OneHot, Task
from leadline.envs.adapting import Held
from leadline.envs.gymnasium.copies import Copies
from leadline.envs.gymnasium.simulator import Rules
from leadline.envs.gymnasium.spaces import Codec
from leadline.errors import InputError, StoreError, import_extra, unknown
from leadline.identity.known import Known


class BsuiteEnvironment(HostEnvironment):
    """`source` is a bsuite ID, such as deep_sea/0."""

    log_dir: str = setting(
        "", "Folder in which each seed writes bsuite's CSV logs, under seed-N.", recorded=False
    )
    source: str = internal(static=True)
    codec: Codec = internal(static=True)
    episode_length: int | None = internal(static=True)
    default_episodes: int = internal(static=True)  # How long bsuite runs this experiment.
    has_success: bool = internal(static=True)  # Only a DeepSea has.
    known: Known = internal(static=True)
    policy: Held | None = internal(static=True)

    def __post_init__(self) -> None:
        self.known = Known.of(import_extra("bsuite", "bsuite", "A bsuite: environment"))
        from bsuite import sweep

        if self.source not in sweep.SETTINGS:
            raise unknown("bsuite ID", self.source, sweep.SETTINGS)
        self.has_success = self.source.startswith("deep_sea")
        self.episode_length = sweep.SETTINGS[self.source]["size"] if self.has_success else None
        self.default_episodes = sweep.EPISODES[self.source]
        env = _AsGymnasium(self._load(), self.has_success)
        self.codec = Codec.from_spaces(env.observation_space, env.action_space)

    @property
    def task(self) -> Task:
        size = self.episode_length
        return self.codec.task if size is None else Task(OneHot(size**2), self.codec.actions)

    @property
    def data(self) -> str:
        return "bsuite's MNIST" if self.source.startswith("mnist") else ""

    @property
    def actors(self) -> int:
        return 1

    def open(self, seed: int, actors: int) -> Simulator:
        from bsuite.logging import csv_logging

        env = self._load()
        _reseed(env, seed)
        if self.log_dir:
            folder = Path(self.log_dir) / f"seed-{seed}"
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise StoreError(f"Cannot write logs to {folder}: {error.strerror}.") from None
            env = csv_logging.wrap_environment(env, self.source, str(folder), overwrite=True)
        copies = Copies([_AsGymnasium(env, self.has_success)], self.codec, Rules(), seed, True)
        return copies.piloted_by(self.policy, 1)

    @contextlib.contextmanager
    def open_apart(self, seed: int, training: Any = None) -> Iterator[Simulator]:
        """bsuite's logs are of training alone."""
        unlogged = BsuiteEnvironment(source=self.source, policy=self.policy)
        with HostEnvironment.open_apart(unlogged, seed) as simulator:
            yield simulator

    def _load(self) -> Any:
        from bsuite import bsuite, sweep

        try:
            # Unlike load_from_id, this prints nothing.
            env = bsuite.load(self.source.partition("/")[0], sweep.SETTINGS[self.source])
        except OSError as error:
            raise InputError(
                f"bsuite could not get the data for {self.source} ({error}). The mnist environment "
                "can read it from a folder."
            ) from None
        for layer in _layers(env):
            if "_images" in vars(layer):  # bsuite reads the bright pixels as negative.
                layer._images = layer._images.view(np.uint8)
        return env


def _layers(env: Any) -> Iterator[Any]:
    while env is not None:
        yield env
        env = vars(env).get("_env")


def _reseed(env: Any, seed: int) -> None:
    """Seeds chance in every layer but keeps maps. Not all of bsuite's loaders take a seed."""
    for depth, layer in enumerate(_layers(env)):
        if "_rng" in vars(layer):
            layer._rng.seed(host_stream(seed, "bsuite", depth).generate_state(4))


class _AsGymnasium(gymnasium.Env):
    """In deep_sea, the observation is the index of the 1, and success is bsuite's own count."""

    def __init__(self, env: Any, deep_sea: bool) -> None:
        self._env, self._deep_sea, self._goals = env, deep_sea, 0.0
        shape = env.observation_spec().shape
        self.action_space = gymnasium.spaces.Discrete(env.action_spec().num_values)
        self.observation_space = (
            gymnasium.spaces.Discrete(np.prod(shape) + 1)
            if deep_sea
            else gymnasium.spaces.Box(-np.inf, np.inf, (int(np.prod(shape)),))
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self._observe(self._env.reset()), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step, info = self._env.step(action), {}
        if self._deep_sea and step.last():
            before, self._goals = self._goals, self._env.bsuite_info()["denoised_return"]
            info = {"is_success": self._goals > before}
        terminated = step.last() and step.discount == 0
        return self._observe(step), step.reward, terminated, step.last() and not terminated, info

    def _observe(self, step: Any) -> Any:
        flat = step.observation.ravel()
        if not self._deep_sea:
            return flat
        cell = flat.argmax()
        return cell if flat[cell] else len(flat)
