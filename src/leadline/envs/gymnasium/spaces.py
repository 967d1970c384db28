"""Between an environment's own observations and actions, and an agent's."""

import dataclasses
import functools
import json
import reprlib
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from leadline.core.task import Task
from leadline.envs.choices import Choices
from leadline.envs.gymnasium import masks, minigrid
from leadline.envs.gymnasium.observations import MISFITS, Translation, translate
from leadline.errors import InputError

MAX_FEATURES = 10_000_000


@dataclasses.dataclass(frozen=True)
class Codec:
    """Holds a description of the spaces and not the spaces, so it can be hashed and saved.

    `action_parts` describes a `MultiDiscrete` or `Box` action space, and is empty for a `Discrete`.
    """

    description: str
    actions: int
    first_action: int
    action_parts: str = ""

    @classmethod
    def from_spaces(cls, observation_space: spaces.Space, action_space: spaces.Space) -> Self:
        if not isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete | spaces.Box):
            raise InputError(
                f"The actions, {action_space}, cannot be used. Leadline's agents need Discrete, "
                "MultiDiscrete or Box actions: turn them into those with a gymnasium.ActionWrapper."
            )
        if isinstance(observation_space, spaces.Dict) and minigrid.has_mission(observation_space):
            observation_space = minigrid.as_grid(observation_space)
        description = json.dumps(_describe(observation_space))
        if not 0 < (features := spaces.flatdim(observation_space)) <= MAX_FEATURES:
            raise InputError(
                f"The observations make {features:,} features, but from 1 to {MAX_FEATURES:,} can "
                "be used. Describe the state another way with a gymnasium.ObservationWrapper."
            )
        if isinstance(action_space, spaces.Discrete):
            return cls(description, int(action_space.n), int(action_space.start))
        if isinstance(action_space, spaces.Box):
            parts = _describe(action_space)
        else:
            parts = [*_describe(action_space)[1:], str(action_space.dtype)]
        return cls(description, Choices(action_space).count, 0, json.dumps(parts))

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
        return f"{self.observation_space} and {self.action_space}"

    @functools.cached_property
    def action_space(self) -> Any:
        if not self.action_parts:
            return spaces.Discrete(self.actions, start=self.first_action)
        if (parts := json.loads(self.action_parts))[0] == "Box":
            return _rebuild(parts)
        return spaces.MultiDiscrete(parts[0], parts[2], start=parts[1])

    @functools.cached_property
    def choices(self) -> Choices | None:
        return Choices(self.action_space) if self.action_parts else None

    @property
    def offered(self) -> spaces.Discrete | Choices:
        """What a mask has flags for."""
        return self.choices or self.action_space

    @property
    def observes_masks(self) -> bool:
        parts = (
            self.observation_space.spaces if isinstance(self.observation_space, spaces.Dict) else {}
        )
        ones = {key: np.ones(part.shape or ()) for key, part in parts.items()}
        return masks.mask_in(ones, None, self.offered) is not None

    @property
    def is_minigrid(self) -> bool:
        return isinstance(self.observation_space, minigrid.Grid)

    @functools.cached_property
    def observation_space(self) -> spaces.Space:
        return _rebuild(json.loads(self.description))

    @functools.cached_property
    def translation(self) -> Translation:
        return translate(self.observation_space)

    def __reduce__(self) -> tuple[type, tuple]:
        # Leaves the cached functions behind.
        return type(self), dataclasses.astuple(self)

    @functools.cached_property
    def task(self) -> Task:
        seen = self.translation.observations
        return self.choices.task(seen) if self.choices else Task(seen, self.actions)

    def encode(self, obs: Any) -> np.ndarray:
        """A new array, of the shape and type of `task.observations.blank()`."""
        try:
            return self.translation.encode(obs)
        except MISFITS as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"The observation {reprlib.repr(obs)} does not fit {self.observation_space}: "
                f"{reason}. Correct the observation or the observation space."
            ) from None

    def action(self, chosen: Any) -> Any:
        """The environment's action for an agent's choice."""
        return self.choices.actions(chosen) if self.choices else int(chosen) + self.first_action

    def batch_of_actions(self, chosen: np.ndarray) -> np.ndarray:
        if self.choices:
            return self.choices.actions(chosen)
        return chosen.astype(np.int64) + self.first_action

    def index(self, action: Any) -> Any:
        """The agent's choice that is, or in a `Box` is nearest to, an environment's action."""
        if self.choices:
            found = self.choices.nearest(action)
        else:
            whole = np.ndim(action) == 0 and np.asarray(action).dtype.kind in "iu"
            found = int(action) - self.first_action if whole else -1
            found = found if 0 <= found < self.actions else None
        if found is None:
            raise InputError(f"The action {action!r} is not one of {self.action_space}.")
        return found

    def to_json(self) -> str:
        return json.dumps({name: x for name, x in dataclasses.asdict(self).items() if x != ""})

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            saved = cls(**json.loads(text))
            return cls.from_spaces(saved.observation_space, saved.action_space)
        except (*MISFITS, AssertionError):
            raise InputError("The saved spaces are damaged. Save the agent again.") from None


def _describe(space: spaces.Space) -> list[Any]:
    match space:
        case spaces.Discrete():
            return ["Discrete", int(space.n), int(space.start)]
        case spaces.Box():
            return ["Box", _bound(space.low), _bound(space.high), space.shape, str(space.dtype)]
        case minigrid.Mission():
            return ["Mission", space.words, len(space.nvec)]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist()]
        case spaces.MultiBinary():
            return ["MultiBinary", [int(side) for side in space.shape]]
        case spaces.Tuple():
            return ["Tuple", [_describe(part) for part in space.spaces]]
        case spaces.Dict() if all(isinstance(key, str | int) for key in space.spaces):
            kind = "MiniGrid" if isinstance(space, minigrid.Grid) else "Dict"
            return [kind, [[key, _describe(part)] for key, part in space.spaces.items()]]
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
        case ["MiniGrid", pairs], ["MiniGrid", wanted] if "mission" not in dict(wanted):
            return ["MiniGrid", [pair for pair in pairs if pair[0] != "mission"]]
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
        case ["Mission", words, length]:
            return minigrid.Mission(words, length)
        case ["MultiBinary", shape]:
            return spaces.MultiBinary(shape)
        case ["Tuple", parts]:
            return spaces.Tuple([_rebuild(part) for part in parts])
        case ["Dict", parts]:
            return spaces.Dict([(key, _rebuild(part)) for key, part in parts])
        case ["MiniGrid", parts]:
            return minigrid.as_grid(spaces.Dict({key: _rebuild(x) for key, x in parts}))
    raise ValueError(f"not a description of a space: {description}")
