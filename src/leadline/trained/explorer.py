"""An agent that its user drives, in their own loop or service."""

import dataclasses
import logging
import math
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import equinox as eqx
import numpy as np
import pandas as pd
from gymnasium import spaces

from leadline.config import registry
from leadline.config.agent_file import Origin
from leadline.config.building import build_agent, split_by_owner
from leadline.config.presets import find_preset
from leadline.config.requests import DEFAULT_STEPS
from leadline.config.study_file import flattened
from leadline.core.agent import Agent, reads_masks
from leadline.core.task import Dense, OneHot, Task
from leadline.core.transition import Transition
from leadline.engines import rounds
from leadline.engines.host.stepper import Stepper
from leadline.engines.job import Arrays
from leadline.engines.trees import under
from leadline.envs.bandits.encoder import Encoder
from leadline.envs.gymnasium import masks
from leadline.envs.gymnasium.spaces import Codec
from leadline.errors import InputError, unknown
from leadline.execution import costs
from leadline.trained import saved_agents
from leadline.trained.reward_watch import RewardWatch

log = logging.getLogger("leadline")

_FLAGS = np.broadcast_to(False, 1), np.broadcast_to(True, 1)


class QValues(NamedTuple):
    """Each action's estimated value, and that estimate's standard deviation (0 for `dqn`)."""

    mean: np.ndarray
    std: np.ndarray


class Explorer:
    """An agent for your own loop: `act`, then `observe` what came of it.

    The spaces are Gymnasium's. `planned_steps` matters only to schedules, such as `dqn`'s ε and
    `scout-dqn`'s appetite for novelty.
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
        defaults = find_preset(preset, deep_sea=False).for_agent(cls)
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
        planned_steps: int | None = None,
    ) -> Self:
        """Opens a file from `save` or `--keep-agents`. Give `agent` or `network` if it has moved.

        Without `trust_code`, a file that names any code which you have not overridden is refused.
        `planned_steps` replaces the file's, and includes the steps that it has taken.
        """
        explorer = cls.__new__(cls)
        overrides = {} if network is None else {"network": network}
        if planned_steps is not None and planned_steps < 1:
            raise InputError("planned_steps must be at least 1.")
        built, arrays, origin = saved_agents.read(path, agent, overrides, trust_code)
        planned = int(planned_steps or origin.planned_steps)
        explorer._start(built, arrays, dataclasses.replace(origin, planned_steps=planned))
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
        self._outstanding, self._one_step = origin.outstanding, origin.one_step
        if self._one_step is None:
            self._one_step = arrays is None or _all_ended(arrays)
        self._unmasked: Transition | None = (
            None  # It waits for `act` to bring its successor's mask.
        )
        self._built_in = agent.act.__module__.startswith("leadline.")
        self._reads_key = self._codec.observes_masks and reads_masks(agent.act)
        self._rewards = RewardWatch(agent)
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
        return self._stepper.round + self._agent.warmup_rounds + (self._unmasked is not None)

    def act(self, obs: Any, *, explore: bool = True, allowed: Any = None) -> Any:
        """The next action. Without `explore`, the best by the mean values, and nothing changes.

        `allowed` is an action mask: a flag for each of `actions`.
        """
        shown, mask = self._encode(obs)[None], self._mask(obs, allowed)
        if not explore:
            values = self.q_values(obs).mean
            index = (values if mask is None else np.where(mask[0], values, -np.inf)).argmax()
            return self.actions[index]
        if mask is not None and not self._agent.task.masked:
            self._start_masking()
        if self._unmasked is not None:
            follows = np.array_equal(self._unmasked.next_obs, shown)
            self._settle(self._or_all(mask) if follows else None)
        # One hypothesis for many decisions would not explore while their rewards are awaited.
        # A user's own actor may hold anything, so it is only told that an episode begins.
        afresh = self._outstanding > 0 and self._one_step and (self._built_in or self.steps > 0)
        if afresh and self._built_in:
            self._stepper.redraw()
        first = _FLAGS[bool(self._first or afresh)]
        index = self._stepper.act(shown, first, self._progress, self._or_all(mask)).item()
        self._first, self._outstanding = False, self._outstanding + 1
        return self._encoder.actions[index] if self._encoder else self._codec.action(index)

    def observe(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool = False,
        *,
        next_allowed: Any = None,
    ) -> None:
        """Learns from one transition. After one that terminated, `next_obs` may be None.

        `next_allowed` is the mask at `next_obs`. Without it, that of the next `act` there is used.
        """
        earned = np.asarray(reward)
        if not (earned.size == 1 and earned.dtype.kind in "biuf" and abs(earned.item()) < 1e30):
            raise InputError(f"The reward {reward!r} is not a finite number.")
        if next_obs is None and not terminated:
            raise InputError("next_obs may be None only when the episode has terminated.")
        before, ended = self._encode(obs)[None], bool(terminated or truncated)
        after = before if next_obs is None else self._encode(next_obs)[None]
        index, mask = np.array([self._index(action)]), self._mask(next_obs, next_allowed, ended)
        if mask is not None and not self._agent.task.masked:
            self._start_masking()
        self._settle(None)
        ending = _FLAGS[bool(terminated)], _FLAGS[bool(truncated)]
        seen = Transition(before, index, earned.astype(np.float32).reshape(1), after, *ending)
        self._first, self._one_step = self._first or ended, self._one_step and ended
        self._outstanding = max(self._outstanding - 1, 0)
        self._unmasked = seen
        if mask is not None or terminated or not self._agent.task.masked:
            self._settle(self._or_all(mask))
        self._rewards.add(earned.item(), bool(self._one_step))

    def _settle(self, next_allowed: np.ndarray | None) -> None:
        """Learns from the transition that is waiting, if any."""
        seen, self._unmasked = self._unmasked, None
        if seen is None:
            return
        seen.next_allowed = self._or_all(next_allowed)
        self._stepper.observe(seen, self._progress)
        if self.steps % 1000 == 0 and not self._stepper.diagnose()[0]:
            raise _diverged()
        falls = getattr(self._agent, "final_rate_share", 1) != 1
        if falls and self._stepper.round == self._origin.planned_steps + 1:
            log.warning(
                "The explorer is past its planned_steps=%d, so it hardly explores or learns. "
                "Give more, to Explorer or to its load.",
                self._origin.planned_steps,
            )
        if next_allowed is None and self._agent.task.masked:
            warnings.warn(
                "No mask came for a next_obs, so every action counts as allowed there. Give it to "
                "`observe` as next_allowed.",
                stacklevel=3,
            )

    def _mask(self, obs: Any, given: Any, ended: bool = False) -> np.ndarray | None:
        """The mask that was given, or else the observation's own, with an axis over one actor."""
        if given is None and self._reads_key:
            try:
                return (
                    self._mask(None, masks.mask_in(obs, None), ended) if obs is not None else None
                )
            except InputError as error:
                # The first release took this key for a feature like any other.
                self._reads_key = False
                warnings.warn(f"{error} From now on that key is only a feature.", stacklevel=3)
        if given is None:
            return None
        return masks.allowed_by(given, self._codec.action_space, ended, "Correct it.")[None]

    def _or_all(self, mask: np.ndarray | None) -> np.ndarray | None:
        task = self._agent.task
        return np.ones((1, task.actions), bool) if mask is None and task.masked else mask

    def _start_masking(self) -> None:
        """Gives replay room for masks. In all that it holds so far, every action was allowed."""
        if not reads_masks(self._agent.act):
            raise InputError(
                f"{type(self._agent).__name__}.act has no argument `allowed`, so it cannot keep to "
                "a mask. Add `allowed=None` to it."
            )
        task = dataclasses.replace(self._agent.task, masked=True)
        agent, arrays = eqx.tree_at(lambda a: a.task, self._agent, task), self._stepper.save()
        room = {
            name: np.ones(shape, bool)
            for name, shape in rounds.state_shapes(agent).items()
            if name not in arrays
        }
        self._start(agent, arrays | room, self._present_origin)

    @property
    def _present_origin(self) -> Origin:
        return dataclasses.replace(
            self._origin, first=self._first, outstanding=self._outstanding, one_step=self._one_step
        )

    def q_values(self, obs: Any) -> QValues:
        values = QValues(*self._stepper.values(self._encode(obs)))
        if not math.isfinite(values.mean.sum()):
            raise _diverged()
        return values

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes everything, replay included, so that a loaded copy continues exactly."""
        self._settle(None)
        if not self._stepper.diagnose()[0]:
            raise _diverged()
        origin = self._present_origin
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


def _all_ended(arrays: Arrays) -> bool:
    """Whether a saved agent's replay, if it has the usual one, holds only one-step episodes."""
    replay = under("learner/replay", arrays)
    if "items/terminated" not in replay or "added" not in replay:
        return False
    ended = replay["items/terminated"] | replay.get("items/truncated", False)
    return bool(ended[: replay["added"]].all())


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
