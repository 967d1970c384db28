"""An agent that its user drives, in their own loop or service."""

import contextlib
import dataclasses
import logging
import math
import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from gymnasium import spaces

from leadline.config import registry
from leadline.config.agent_file import Origin
from leadline.config.building import build_agent, refuse_idle, split_by_owner
from leadline.config.presets import find_preset
from leadline.config.requests import DEFAULT_STEPS
from leadline.config.study_file import flattened
from leadline.core.agent import Agent
from leadline.core.forks import check_not_forked
from leadline.core.task import Dense, OneHot, Task
from leadline.core.transition import Transition
from leadline.engines import rounds
from leadline.engines.job import Arrays
from leadline.engines.replay_sizes import resized, with_room_for
from leadline.engines.stepper import Stepper
from leadline.engines.trees import flatten, nest, under
from leadline.envs.bandits.encoder import Encoder
from leadline.envs.gymnasium import masks, observations
from leadline.envs.gymnasium.spaces import Codec
from leadline.errors import InputError, unknown
from leadline.execution import costs
from leadline.trained import saved_agents
from leadline.trained.reward_watch import RewardWatch

log = logging.getLogger("leadline")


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

    _scales: Mapping[str, Any] = {}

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
        check_not_forked("An Explorer")
        seed, planned = (
            _whole("seed", seed, 0, 2**32 - 1),
            _whole("planned_steps", planned_steps, 1),
        )
        codec = Codec.from_spaces(observation_space, action_space)
        cls = registry.find_class(agent, "agent", Agent, registry.AGENTS)
        values, _ = split_by_owner(flattened(settings or {}), cls, None)
        if values.get("actors", 1) != 1:
            raise InputError("An Explorer is one actor. Leave agent.actors unset.")
        defaults = find_preset(preset, deep_sea=False).for_agent(cls)
        built = build_agent(cls, defaults | values | {"actors": 1}, codec.task)
        refuse_idle(built, values)
        built = with_room_for(built, planned)
        costs.check_agent_memory(built)
        self._start(built, None, Origin(seed, planned, spaces=codec.to_json()))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        agent: str | type | None = None,
        *,
        network: str | type | None = None,
        env: Any = None,
        trust_code: bool | None = None,
        planned_steps: int | None = None,
        scale: bool = True,
    ) -> Self:
        """Opens a file from `save` or `--keep-agents`, or a checkpoint.

        Give `agent` or `network` if it has moved, and `env` if a checkpoint asks for it.
        Code that the file names runs if you wrote the file, or with `trust_code`.
        `planned_steps` replaces the file's, and includes the steps that it has taken.
        It will `scale` observations and rewards as any normalising wrappers did in training.
        """
        explorer = cls.__new__(cls)
        overrides = {} if network is None else {"network": network}
        built, arrays, origin = saved_agents.read(path, agent, overrides, trust_code, env)
        given = origin.planned_steps if planned_steps is None else planned_steps
        planned = _whole("planned_steps", given, 1)
        explorer._start(built, arrays, dataclasses.replace(origin, planned_steps=planned))
        explorer._scales = explorer.scales if scale else {}
        if waiting := under("waiting", arrays):
            fields: Any = (waiting[name][()] for name in Transition._fields[:6])
            explorer._unmasked = Transition(*fields)
        return explorer

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stepper": self._stepper.save(), "_policy_state": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._stepper = Stepper(self._agent, self._origin.seed, state["_stepper"])

    def _start(self, agent: Agent, arrays: Arrays | None, origin: Origin) -> None:
        self._agent, self._origin, self._first = agent, origin, origin.first
        self._codec = Codec.from_json(origin.spaces) if origin.spaces else _codec_for(agent.task)
        self._encoder = Encoder.from_json(origin.encoder) if origin.encoder else None
        self._outstanding, self._one_step = origin.outstanding, origin.one_step
        if self._one_step is None:
            self._one_step = arrays is None or _all_ended(arrays)
        # A transition that waits for `act` to bring its successor's mask.
        self._unmasked: Transition | None = None
        self._built_in = agent.act.__module__.startswith("leadline.")
        self._rewards, self._policy_state = RewardWatch(agent), list[Any]()
        self._stepper = Stepper(agent, origin.seed, arrays)

    @property
    def actions(self) -> tuple[Any, ...]:
        """The actions, in the order of `q_values`. For an agent from a table, their names.

        Where `q_values` has a row for each dimension, `actions[i][d]` is the choice at `[d, i]`.
        """
        return tuple(map(self._action, range(self._agent.task.actions)))

    @property
    def scales(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The mean and deviation in any normalising wrappers: "obs_rms" and "return_rms"."""
        held = self._origin.normalisers.items()
        return {k: (np.array(x["mean"]), np.sqrt(np.add(x["var"], 1e-8))) for k, x in held}

    @property
    def steps(self) -> int:
        """How many transitions it has observed."""
        return self._stepper.round + self._agent.warmup_rounds + (self._unmasked is not None)

    def act(self, obs: Any, *, explore: bool = True, allowed: Any = None) -> Any:
        """The next action. Without `explore`, the greedy policy's, and nothing is learnt or drawn.

        `allowed` is an action mask: a flag for each of `actions`. Without `explore`, `obs` may be a
        batch, with a mask for each row, and the result is an array. Each row continues the episode
        of that row in the last call, if the batch had the same size.
        """
        if not explore:
            return self._act_greedily(obs, allowed)
        shown, mask = self._encode(obs), self._mask(obs, allowed)
        if mask is not None and not self._agent.task.masked:
            self._start_masking()
        if self._unmasked is not None:
            follows = np.array_equal(self._unmasked.next_obs, shown)
            self._settle(self._or_all(mask) if follows else None)
        # One draw for many decisions would not explore while their rewards are awaited.
        # A user's own actor may hold anything, so it is only told that an episode begins.
        afresh = bool(self._outstanding and self._one_step and (self._built_in or self.steps))
        first, redraw = self._first or afresh, afresh and self._built_in
        index = self._stepper.act(shown, first, self._progress, self._or_all(mask), redraw)
        self._first, self._outstanding = False, self._outstanding + 1
        return self._action(index)

    def _act_greedily(self, obs: Any, allowed: Any) -> Any:
        batch = self._rows(obs)
        rows, given = ([obs], [allowed]) if batch is None else (batch, allowed)
        if given is not None and len(given) != len(rows):
            raise InputError(
                f"{len(rows):,} observations need as many masks, and not {len(given):,}."
            )
        if not rows:
            return np.array(self.actions[:1])[:0]
        shown = list(map(self._encode, rows))
        found = map(self._mask, rows, [None] * len(rows) if given is None else given)
        flags = [mask for mask in found if mask is not None]
        if 0 < len(flags) < len(rows):
            raise InputError("Some observations of the batch have no mask. Give one for each.")
        chosen, values = self._stepper.greedy(self._policy_state, shown, flags)
        _check_finite(math.isfinite(values.sum()))
        actions = list(map(self._action, chosen.tolist()))
        return actions[0] if batch is None else np.array(actions)

    def _rows(self, obs: Any) -> list[Any] | None:
        """The observations of a batch, or None if this is no batch."""
        if self._encoder:
            rows = obs.to_dict("records") if isinstance(obs, pd.DataFrame) else obs
            return rows if isinstance(rows, list) else None
        with contextlib.suppress(*observations.MISFITS):  # Encoding it will say what is wrong.
            return observations.rows_of(self._codec.observation_space, obs)
        return None

    def reset(self, rows: Any = None) -> None:
        """Begins an episode, as `observe` does when one ends. A policy with state forgets it.

        After a batch, `rows` has a flag for each row, and only the flagged ones begin.
        """
        if rows is None:
            self._first, self._policy_state = True, []
        elif self._policy_state:
            going = self._policy_state[1]
            if np.shape(rows) != going.shape:
                raise InputError(f"The last batch had {len(going):,} rows. Give a flag for each.")
            going &= np.logical_not(rows)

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
        if not (earned.size == 1 and earned.dtype.kind in "biuf" and math.isfinite(earned.item())):
            raise InputError(f"The reward {reward!r} is not a finite number.")
        if abs(paid := earned.item() / self._reward_unit) >= 1e30:
            raise InputError(f"The reward {reward!r} is too large for 32-bit floats. Rescale it.")
        if self._origin.absent_rows:
            raise InputError(
                "Learning further needs the rows that this agent learnt from. Put its file that "
                "ends in .rows beside it, and load it again."
            )
        if next_obs is None and not terminated:
            raise InputError("next_obs may be None only when the episode has terminated.")
        before, ended = self._encode(obs), bool(terminated or truncated)
        after = before if next_obs is None else self._encode(next_obs)
        index, mask = self._index(action), self._mask(next_obs, next_allowed, ended)
        if mask is not None and not self._agent.task.masked:
            self._start_masking()
        if truncated and not terminated and mask is None and self._agent.task.masked:
            raise InputError("No `act` follows a truncated episode, so give next_allowed.")
        self._settle(None)
        fields: Any = before, index, paid, after, bool(terminated), bool(truncated)
        if ended:
            self.reset()
        self._one_step = self._one_step and ended
        self._outstanding = max(self._outstanding - 1, 0)
        self._unmasked = Transition(*fields)
        if mask is not None or terminated or not self._agent.task.masked:
            self._settle(self._or_all(mask))
        self._rewards.add(paid, bool(self._one_step))

    def _settle(self, next_allowed: np.ndarray | None) -> None:
        """Learns from the transition that is waiting, if any."""
        seen, self._unmasked = self._unmasked, None
        if seen is None:
            return
        if next_allowed is None and self._agent.task.masked:
            raise InputError(
                "No mask came for the last next_obs, so that transition is not learnt from. Give "
                "`observe` next_allowed, unless the next call is to `act` on that observation."
            )
        if self.steps >= (self._agent.replay_rows or math.inf):
            self._enlarge_replay()
        allowed: Any = next_allowed
        self._stepper.observe(seen._replace(next_allowed=allowed), self._progress)
        _check_finite(self.steps % 1000 > 0 or self._stepper.is_finite())
        falls = getattr(self._agent, "final_rate_share", 1) != 1
        if falls and self._stepper.round == self._origin.planned_steps + 1:
            log.warning(
                "The explorer is past its planned_steps=%d, so it hardly explores or learns. "
                "Give more, to Explorer or to its load.",
                self._origin.planned_steps,
            )

    def _enlarge_replay(self) -> None:
        agent = with_room_for(self._agent, max(self._origin.planned_steps, 2 * self.steps))
        costs.check_agent_memory(agent)
        arrays = resized(self._stepper.save(), rounds.state_shapes(agent))
        self._agent, self._stepper = agent, Stepper(agent, self._origin.seed, arrays)

    def _mask(self, obs: Any, given: Any, ended: bool = False) -> np.ndarray | None:
        """The mask that was given, or else the observation's own."""
        if given is None and obs is not None and self._codec.observes_masks:
            given = masks.mask_in(obs, None, self._codec.offered)
        if given is None:
            return None
        return masks.allowed_by(given, self._codec.offered, ended, "Correct it.")

    def _or_all(self, mask: np.ndarray | None) -> np.ndarray | None:
        task = self._agent.task
        return np.ones(task.mask_shape, bool) if mask is None and task.masked else mask

    def _start_masking(self) -> None:
        """Gives replay room for masks. In all that it holds so far, every action was allowed."""
        task = dataclasses.replace(self._agent.task, masked=True)
        agent = dataclasses.replace(self._agent, task=task)
        room = {name: np.ones(shape, bool) for name, shape in rounds.state_shapes(agent).items()}
        self._start(agent, room | self._stepper.save(), self._present_origin)

    @property
    def _present_origin(self) -> Origin:
        return dataclasses.replace(
            self._origin, first=self._first, outstanding=self._outstanding, one_step=self._one_step
        )

    def q_values(self, obs: Any) -> QValues:
        values = QValues(*(x * self._reward_unit for x in self._stepper.values(self._encode(obs))))
        _check_finite(math.isfinite(values.mean.sum()))
        return values

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes everything, replay included, so that a loaded copy continues exactly."""
        saved_agents.write(Path(path).expanduser(), *self._as_saved())

    def _as_saved(self) -> tuple[Agent, Arrays, Origin]:
        check_not_forked("An Explorer")
        _check_finite(self._stepper.is_finite())
        arrays = self._stepper.save() | nest("waiting", flatten(self._unmasked))
        return self._agent, arrays, self._present_origin

    @property
    def _progress(self) -> float:
        return min(self._stepper.round / self._origin.planned_steps, 1.0)

    @property
    def _reward_unit(self) -> float:
        return float(self._scales["return_rms"][1]) if "return_rms" in self._scales else 1.0

    def _encode(self, obs: Any) -> np.ndarray:
        check_not_forked("An Explorer")
        if "obs_rms" in self._scales:
            obs = scaled(np.asarray(obs), *self._scales["obs_rms"])
        if self._encoder and isinstance(obs, Mapping | pd.Series):
            return self._encoder.encode(dict(obs))
        if self._encoder:
            raise InputError("This agent learnt from a table. Give it a row, as {column: value}.")
        seen = self._agent.task.observations
        if self._origin.spaces is None and isinstance(seen, Dense):
            return _checked(np.asarray(obs), seen)
        return self._codec.encode(obs)

    def _action(self, index: Any) -> Any:
        return self._encoder.actions[index] if self._encoder else self._codec.action(index)

    def _index(self, action: Any) -> Any:
        if self._encoder is None:
            return self._codec.index(action)
        if str(action) not in self._encoder.actions:
            raise unknown("action", str(action), self._encoder.actions)
        return self._encoder.actions.index(str(action))


def _whole(name: str, value: Any, least: int, most: int = 2**63) -> int:
    if not (isinstance(value, Real) and least <= float(value) <= most and value % 1 == 0):
        bounds = f"at least {least}" if most == 2**63 else f"from {least} to {most:,}"
        raise InputError(f"{name}={value!r} must be a whole number, {bounds}.")
    return int(float(value))


def scaled(obs: np.ndarray, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Later wrappers may have stacked or flattened what was scaled."""
    if obs.dtype.kind not in "biuf" or obs.size % mean.size:
        raise InputError(
            f"This agent scales numbers of shape {mean.shape}, as NormalizeObservation did. If a "
            "later wrapper added to them, load it with scale=False and apply its `scales` yourself."
        )
    return ((obs.reshape(-1, *mean.shape) - mean) / std).reshape(obs.shape).astype(np.float32)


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
    if isinstance(seen := task.observations, OneHot):
        space: spaces.Space = spaces.Discrete(seen.size + 1)
    else:
        space = spaces.Box(-np.inf, np.inf, seen.shape)
    if task.action_shape:
        sizes = np.broadcast_to(task.action_sizes or task.actions, task.action_shape)
        return Codec.from_spaces(space, spaces.Box(0, sizes - 1, dtype=np.int32))
    return Codec.from_spaces(space, spaces.Discrete(task.actions))


def _check_finite(finite: bool) -> None:
    if not finite:
        raise FloatingPointError(
            "The agent has diverged: its weights are no longer finite. Load an earlier save, and "
            "lower agent.learning_rate or rescale the rewards."
        )
