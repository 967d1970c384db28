"""An agent that its user drives, in their own loop or service."""

import dataclasses
import logging
import math
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from gymnasium import spaces

from leadline.config import registry
from leadline.config.presets import find_preset
from leadline.config.setups import DEFAULT_STEPS, build_agent, split_by_owner
from leadline.config.study_file import flattened
from leadline.core.agent import Agent
from leadline.core.task import Dense, OneHot, Task
from leadline.core.transition import Transition
from leadline.engines.host.stepper import Stepper
from leadline.engines.job import Arrays
from leadline.envs.bandits.encoder import Encoder
from leadline.envs.gymnasium.spaces import Codec
from leadline.errors import InputError, unknown
from leadline.execution import costs
from leadline.trained import saved_agents
from leadline.trained.saved_agents import Origin

log = logging.getLogger("leadline")


class QValues(NamedTuple):
    """Each action's estimated value, and that estimate's standard deviation (0 for `dqn`)."""

    mean: np.ndarray
    std: np.ndarray


class Explorer:
    """An agent for your own loop: `act`, then `observe` what came of it.

    The spaces are Gymnasium's. `planned_steps` matters only to schedules, such as `dqn`'s ε.
    One thread at a time may use an explorer.
    """

    def __init__(
        self,
        agent: str | type,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        preset: str | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
        planned_steps: int = DEFAULT_STEPS,
    ) -> None:
        if not 0 <= seed < 2**32 or planned_steps < 1:
            raise InputError("seed must be from 0 to 2³² − 1, and planned_steps at least 1.")
        codec = Codec.from_spaces(observation_space, action_space)
        cls = registry.find_class(agent, "agent", Agent, registry.AGENTS)
        values, _ = split_by_owner(flattened(settings or {}), cls, None)
        if values.get("actors", 1) != 1:
            raise InputError("An Explorer is one actor. Leave agent.actors unset.")
        recipe = find_preset(preset, "")
        if recipe.borrowed:
            log.warning("An Explorer has no task, so %s's recipe is %s.", preset, recipe.borrowed)
        defaults = recipe.for_agent(cls)
        built = build_agent(cls, defaults | values | {"actors": 1}, codec.task)
        costs.check_agent_memory(built)
        self._start(built, None, Origin(int(seed), int(planned_steps), spaces=codec.to_json()))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        agent: str | type | None = None,
        *,
        network: str | type | None = None,
        trust_code: bool = True,
    ) -> Self:
        """Opens a file from `save` or `--keep-agents`. Give `agent` or `network` if it has moved.

        Without `trust_code`, a file that names any code which you have not overridden is refused.
        """
        explorer = cls.__new__(cls)
        overrides = {} if network is None else {"network": network}
        explorer._start(*saved_agents.read(path, agent, overrides, trust_code))
        if "obs_rms" in explorer._origin.normalisers:
            warnings.warn(
                f"{path} learnt from observations that NormalizeObservation had scaled. Give it "
                "`(obs - mean) / sqrt(var + 1e-8)`, with the `mean` and `var` of its "
                "`observation_statistics`.",
                stacklevel=2,
            )
        return explorer

    def _start(self, agent: Agent, arrays: Arrays | None, origin: Origin) -> None:
        self._agent, self._origin, self._first = agent, origin, origin.first
        self._codec = Codec.from_json(origin.spaces) if origin.spaces else _codec_for(agent.task)
        self._encoder = Encoder.from_json(origin.encoder) if origin.encoder else None
        self._stepper = Stepper(agent, origin.seed)
        self._stepper.begin(arrays)

    @property
    def actions(self) -> tuple[Any, ...]:
        """The actions, in the order of `q_values`. For an agent from a table, their names."""
        if self._encoder:
            return self._encoder.actions
        return tuple(map(self._codec.action, range(self._codec.actions)))

    @property
    def observation_statistics(self) -> dict[str, np.ndarray] | None:
        """The `mean` and `var` by which `NormalizeObservation` scaled what it learnt from."""
        statistics = self._origin.normalisers.get("obs_rms")
        return statistics and {name: np.array(x) for name, x in statistics.items()}

    @property
    def steps(self) -> int:
        """How many transitions it has observed."""
        return self._stepper.round + self._agent.warmup_rounds

    def act(self, obs: Any, *, explore: bool = True) -> Any:
        """The next action. Without `explore`, the best by the mean values, and nothing changes."""
        if not explore:
            return self.actions[int(self.q_values(obs).mean.argmax())]
        (index,) = self._stepper.act(
            self._encode(obs)[None], np.array([self._first]), self._progress
        )
        self._first = False
        return self._encoder.actions[index] if self._encoder else self._codec.action(index)

    def observe(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool = False,
    ) -> None:
        """Learns from one transition. After one that terminated, `next_obs` may be None."""
        if not (
            np.ndim(reward) == 0 and np.asarray(reward).dtype.kind in "biuf" and abs(reward) < 1e30
        ):
            raise InputError(f"The reward {reward!r} is not a finite number.")
        if next_obs is None and not terminated:
            raise InputError("next_obs may be None only when the episode has terminated.")
        before = self._encode(obs)[None]
        after = before if next_obs is None else self._encode(next_obs)[None]
        index, earned = np.array([self._index(action)]), np.array([reward], np.float32)
        ending = np.array([[bool(terminated)], [bool(truncated)]])
        self._stepper.observe(Transition(before, index, earned, after, *ending), self._progress)
        self._first = self._first or bool(terminated or truncated)
        if self.steps % 1000 == 0 and not self._stepper.diagnose()[0]:
            raise _diverged()

    def q_values(self, obs: Any) -> QValues:
        values = QValues(*self._stepper.values(self._encode(obs)))
        if not math.isfinite(values.mean.sum()):
            raise _diverged()
        return values

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes everything, replay included, so that a loaded copy continues exactly."""
        if not self._stepper.diagnose()[0]:
            raise _diverged()
        origin = dataclasses.replace(self._origin, first=self._first)
        saved_agents.write(Path(path).expanduser(), self._agent, self._stepper.save(), origin)

    @property
    def _progress(self) -> float:
        return min(self._stepper.round / self._origin.planned_steps, 1.0)

    def _encode(self, obs: Any) -> np.ndarray:
        if self._encoder and isinstance(obs, Mapping | pd.Series):
            return self._encoder.encode(dict(obs))
        if self._encoder:
            raise InputError("This agent learnt from a table. Give it a row, as {column: value}.")
        observations = self._agent.task.observations
        if self._origin.spaces is None and isinstance(observations, Dense):
            return _checked(np.asarray(obs), observations)
        return self._codec.encode(obs)

    def _index(self, action: Any) -> int:
        if self._encoder is None:
            return self._codec.index(action)
        if str(action) not in self._encoder.actions:
            raise unknown("action", str(action), self._encoder.actions)
        return self._encoder.actions.index(str(action))


def _checked(obs: np.ndarray, wanted: Dense) -> np.ndarray:
    """An observation for an agent from a JAX environment, which declares only a shape and type."""
    numbers = obs.dtype.kind in "biuf" and np.isfinite(obs).all()
    if (
        numbers
        and obs.size == math.prod(wanted.shape)
        and (obs.ndim < 3 or obs.shape == wanted.shape)
    ):
        converted = obs.astype(wanted.dtype).reshape(wanted.shape)
        if converted.dtype.kind == "f" or np.array_equal(converted.ravel(), obs.ravel()):
            return converted
    raise InputError(
        f"An observation must be finite {wanted.dtype} values of shape {wanted.shape}."
    )


def _codec_for(task: Task) -> Codec:
    """Spaces for an environment written in JAX, which declares only a task."""
    observations = task.observations
    if isinstance(observations, OneHot):
        space: spaces.Space = spaces.Discrete(observations.size + 1)
    else:
        space = spaces.Box(-np.inf, np.inf, observations.shape)
    return Codec.from_spaces(space, spaces.Discrete(task.actions))


def _diverged() -> FloatingPointError:
    return FloatingPointError(
        "The agent has diverged: its weights are no longer finite. Load an earlier save, and "
        "lower agent.learning_rate or rescale the rewards."
    )
