"""Between an environment's own observations and actions, and an agent's."""

import dataclasses
import functools
import json
import operator
import reprlib
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from leadline.core.task import Task
from leadline.envs.gymnasium import actions as multi_discrete, masks, minigrid
from leadline.envs.gymnasium.observations import MISFITS, Translation, translate
from leadline.errors import InputError

MAX_FEATURES = 10_000_000


@dataclasses.dataclass(frozen=True)
class Codec:
    """Holds a description of the spaces and not the spaces, so it can be hashed and saved.

    `action_parts` describes a `MultiDiscrete` action space, and is empty for a `Discrete` one.
    """

    description: str
    actions: int
    first_action: int
    action_parts: str = ""

    @classmethod
    def from_spaces(cls, observation_space: spaces.Space, action_space: spaces.Space) -> Self:
        if not isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete):
            kind = "continuous" if isinstance(action_space, spaces.Box) else "not one choice"
            raise InputError(
                f"The actions, {action_space}, are {kind}. Leadline's agents need Discrete "
                "or MultiDiscrete actions: offer a list of them with a gymnasium.ActionWrapper."
            )
        if isinstance(observation_space, spaces.Dict) and minigrid.has_mission(observation_space):
            observation_space = minigrid.without_mission(observation_space)
        description = json.dumps(_describe(observation_space))
        if not 0 < (features := spaces.flatdim(observation_space)) <= MAX_FEATURES:
            raise InputError(
                f"The observations make {features:,} features, but from 1 to {MAX_FEATURES:,} can "
                "be used. Describe the state another way with a gymnasium.ObservationWrapper."
            )
        if isinstance(action_space, spaces.Discrete):
            return cls(description, int(action_space.n), int(action_space.start))
        count = multi_discrete.count(action_space)
        parts = [action_space.nvec.tolist(), action_space.start.tolist(), str(action_space.dtype)]
        return cls(description, count, 0, json.dumps(parts))

    @classmethod
    def of(cls, env: Any) -> Self:
        prefix = "single_" if isinstance(env, VectorEnv) else ""
        names = [f"{prefix}observation_space", f"{prefix}action_space"]
        for name in names:
            if getattr(env, name, None) is None:
                raise InputError(
                    f"{type(env.unwrapped).__name__} must set self.{name} in __init__."
                )
        return cls.from_spaces(*(getattr(env, name) for name in names))

    def in_the_order_of(self, trained: "Codec") -> Self:
        """These spaces, with the keys of each dictionary in the order that an agent learnt."""
        ordered = _in_order(*(json.loads(codec.description) for codec in (self, trained)))
        return dataclasses.replace(self, description=json.dumps(ordered))

    def __str__(self) -> str:
        return f"{self._space} and {self.action_space}"

    @functools.cached_property
    def action_space(self) -> spaces.Discrete | spaces.MultiDiscrete:
        if not self.action_parts:
            return spaces.Discrete(self.actions, start=self.first_action)
        sizes, starts, dtype = json.loads(self.action_parts)
        return spaces.MultiDiscrete(sizes, dtype, start=starts)

    @functools.cached_property
    def _combinations(self) -> np.ndarray:
        assert isinstance(self.action_space, spaces.MultiDiscrete)
        return multi_discrete.combinations(self.action_space)

    @property
    def observes_masks(self) -> bool:
        return isinstance(self._space, spaces.Dict) and masks.KEY in self._space.spaces

    @property
    def is_minigrid(self) -> bool:
        return isinstance(self._space, minigrid.Grid)

    @functools.cached_property
    def _space(self) -> spaces.Space:
        return _rebuild(json.loads(self.description))

    @functools.cached_property
    def translation(self) -> Translation:
        return translate(self._space)

    def __reduce__(self) -> tuple[type, tuple]:
        # Leaves the cached functions behind.
        return type(self), dataclasses.astuple(self)

    @property
    def task(self) -> Task:
        return Task(self.translation.observations, self.actions)

    def encode(self, obs: Any) -> np.ndarray:
        """A new array, of the shape and type of `task.observations.blank()`."""
        try:
            return self.translation.encode(obs)
        except MISFITS as error:
            raise self.misfit(obs, error) from None

    def misfit(self, obs: Any, error: Exception) -> InputError:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        return InputError(
            f"The observation {reprlib.repr(obs)} does not fit {self._space}: {reason}. "
            "Correct the observation or the observation space."
        )

    def action(self, index: int) -> Any:
        """The environment's action for an agent's choice."""
        if self.action_parts:
            return self._combinations[index].copy()
        return int(index) + self.first_action

    def batch_of_actions(self, indices: np.ndarray) -> np.ndarray:
        if self.action_parts:
            return self._combinations[indices]
        return indices.astype(np.int64) + self.first_action

    def index(self, action: Any) -> int:
        """The agent's index of an environment's action."""
        if self.action_parts:
            if (found := multi_discrete.position(action, self._combinations)) is None:
                raise InputError(f"The action {action!r} is not one of {self.action_space}.")
            return found
        whole = np.ndim(action) == 0 and np.asarray(action).dtype.kind in "iu"
        if whole and 0 <= (index := operator.index(action) - self.first_action) < self.actions:
            return index
        raise InputError(
            f"The action {action!r} is not a whole number from {self.first_action} to "
            f"{self.first_action + self.actions - 1}."
        )

    def to_json(self) -> str:
        return json.dumps({name: x for name, x in dataclasses.asdict(self).items() if x != ""})

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            saved = cls(**json.loads(text))
            return cls.from_spaces(saved._space, saved.action_space)
        except (*MISFITS, AssertionError):
            raise InputError("The saved spaces are damaged. Save the agent again.") from None


def _describe(space: spaces.Space) -> list[Any]:
    match space:
        case spaces.Discrete():
            return ["Discrete", int(space.n), int(space.start)]
        case spaces.Box():
            return ["Box", _bound(space.low), _bound(space.high), space.shape, str(space.dtype)]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist()]
        case spaces.MultiBinary():
            return ["MultiBinary", [int(side) for side in space.shape]]
        case spaces.Tuple():
            return ["Tuple", [_describe(part) for part in space.spaces]]
        case minigrid.Grid():
            return ["MiniGrid", [[key, _describe(part)] for key, part in space.spaces.items()]]
        case spaces.Dict() if all(isinstance(key, str | int) for key in space.spaces):
            return ["Dict", [[key, _describe(part)] for key, part in space.spaces.items()]]
    raise InputError(
        f"Observations of {space} cannot be used. Turn them into Box, Discrete, MultiDiscrete, "
        "MultiBinary, Tuple or Dict with a gymnasium.ObservationWrapper."
    )


def _in_order(description: list[Any], like: list[Any]) -> list[Any]:
    match description, like:
        case ["Dict", pairs], ["Dict", wanted]:
            parts, keys = dict(pairs), [key for key, _ in wanted]
            if parts.keys() != set(keys):
                raise InputError(
                    f"The agent was trained with the observation keys {keys}, but this "
                    f"environment has {list(parts)}."
                )
            return ["Dict", [[key, _in_order(parts[key], part)] for key, part in wanted]]
        case ["Tuple", parts], ["Tuple", wanted] if len(parts) == len(wanted):
            return ["Tuple", list(map(_in_order, parts, wanted))]
    return description


def _bound(values: np.ndarray) -> Any:
    distinct = np.unique(values)
    return (distinct if len(distinct) == 1 else values).tolist()


def _rebuild(description: list[Any]) -> spaces.Space:
    match description:
        case ["Discrete", size, start]:
            return spaces.Discrete(size, start=start)
        case ["Box", low, high, shape, dtype]:
            low, high = (np.broadcast_to(np.array(b, dtype), shape or [1]) for b in (low, high))
            return spaces.Box(low.reshape(shape), high.reshape(shape), dtype=dtype)
        case ["MultiDiscrete", sizes, starts]:
            return spaces.MultiDiscrete(sizes, start=starts)
        case ["MultiBinary", shape]:
            return spaces.MultiBinary(shape)
        case ["Tuple", parts]:
            return spaces.Tuple([_rebuild(part) for part in parts])
        case ["Dict", parts]:
            return spaces.Dict([(key, _rebuild(part)) for key, part in parts])
        case ["MiniGrid", parts]:
            return minigrid.without_mission(spaces.Dict({key: _rebuild(x) for key, x in parts}))
    raise ValueError(f"not a description of a space: {description}")
