"""Any Gymnasium environment with discrete actions, by ID or as a live instance."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper
from pydantic import FiniteFloat

from leadline.core.environment import HostEnvironment, Simulator
from leadline.core.settings import internal, setting
from leadline.core.task import Task
from leadline.envs import gymnasium_deep_sea
from leadline.envs.adapting import Held, parse_options
from leadline.envs.checksums import digest
from leadline.envs.episodes import Rules
from leadline.envs.fingerprint import describe, fingerprint
from leadline.envs.gymnasium_copies import Copies
from leadline.envs.gymnasium_vector import Vector, autoreset_mode
from leadline.envs.spaces import Codec
from leadline.errors import InputError

FALLBACK_LIMIT = 1000
# These watch an environment, or limit it in a way that `episode_limit` records.
_PASSIVE = (
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.TimeLimit,
)


class GymnasiumEnvironment(HostEnvironment):
    """`source` is an ID, `module:ID`, or a single or vector instance, which is left open."""

    max_episode_steps: int = setting(
        0, "Truncates episodes. 0 keeps the environment's limit, or 1,000 if it has none.", ge=0
    )
    options: str = setting("", "Keyword arguments for gymnasium.make, as a JSON object.")
    success_return: FiniteFloat | None = setting(
        None, "The return that counts as success. Unset, info's is_success or success decides."
    )
    source: Any = internal(static=True)
    name: str = internal(static=True)
    codec: Codec = internal(static=True)
    episode_limit: int = internal(static=True)
    _spec: Held | None = internal(static=True)
    _checksum: str = internal(static=True)

    def __post_init__(self) -> None:
        options = parse_options(self.options)
        with contextlib.ExitStack() as stack:
            if isinstance(self.source, str):
                env = stack.enter_context(_make(self.source, options))
                self._spec = Held(self.source, _resolve(env))
            else:
                env = _instance(self.source, options)
            self.codec = _codec(env)
            layers = list(_layers(env, stack))
            spec = env.unwrapped.spec
            self.name = spec.id if spec else type(layers[-1]).__name__
            limits = [limit for layer in layers if (limit := _own_limit(layer))]
            self.episode_limit = self.max_episode_steps or max(limits, default=FALLBACK_LIMIT)
            self._checksum = digest(
                self.codec.to_json(),
                describe([limits, spec.kwargs if spec else None]),
                *(_describe_layer(layer) for layer in layers if not isinstance(layer, _PASSIVE)),
            )

    @property
    def task(self) -> Task:
        return self.codec.task

    @property
    def checksum(self) -> str:
        return self._checksum

    @property
    def portable(self) -> bool:
        return self._spec is not None

    @property
    def resumable(self) -> bool:
        return self._spec is not None and not self._spec.value.nondeterministic

    @property
    def actors(self) -> int | None:
        if self.portable:
            return None
        return self.source.num_envs if isinstance(self.source, VectorEnv) else 1

    def open(self, seed: int, actors: int) -> Simulator:
        rules = Rules(self.episode_limit, self.success_return)
        if self._spec is not None:
            envs = [gymnasium.make(self._spec.value) for _ in range(actors)]
            return Copies(envs, self.codec, rules, seed, owned=True)
        if actors != self.actors:
            raise InputError(
                f"agent.actors={actors}, but this instance of {self.name} runs {self.actors}. "
                "Match them, or pass an ID so that Leadline can make copies."
            )
        if isinstance(self.source, VectorEnv):
            return Vector(self.source, self.codec, rules, seed)
        return Copies([self.source], self.codec, rules, seed, owned=False)


def _make(source: str, options: dict[str, Any]) -> gymnasium.Env:
    gymnasium_deep_sea.register()
    try:
        return gymnasium.make(source, **options)
    except Exception as error:
        # The constructor is anyone's code, and may refuse its options in any way.
        given = " with these env.options" if options else ""
        raise InputError(f"Gymnasium cannot make {source!r}{given}: {error}") from error


def _resolve(env: gymnasium.Env) -> EnvSpec:
    """A spec that needs no registry, and so works in a worker. `Copies` applies the time limit."""
    made = env.unwrapped.spec
    assert made is not None
    entry: Any = made.entry_point
    creator: Any = load_env_creator(entry) if isinstance(entry, str) else entry
    return dataclasses.replace(
        gymnasium.spec(made.id),
        entry_point=creator,
        kwargs=made.kwargs,
        max_episode_steps=None,
        order_enforce=False,
        disable_env_checker=True,
    )


def _instance(source: Any, options: dict[str, Any]) -> Any:
    if not isinstance(source, gymnasium.Env | VectorEnv):
        raise InputError(
            f"{source!r} is not a Gymnasium environment. Give an ID, or an instance of "
            "gymnasium.Env or gymnasium.vector.VectorEnv."
        )
    if options:
        raise InputError("env.options applies to an ID. Give an instance its options yourself.")
    return source


def _codec(env: Any) -> Codec:
    prefix = "single_" if isinstance(env, VectorEnv) else ""
    names = [f"{prefix}observation_space", f"{prefix}action_space"]
    for name in names:
        if getattr(env, name, None) is None:
            raise InputError(f"{type(env.unwrapped).__name__} must set self.{name} in __init__.")
    return Codec.from_spaces(*(getattr(env, name) for name in names))


def _layers(env: Any, stack: contextlib.ExitStack) -> Iterator[Any]:
    """Every wrapper and environment inside `env`, from the outside in."""
    yield env
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from _layers(env.env, stack)
    elif isinstance(env, SyncVectorEnv):
        for inner in env.envs:
            yield from _layers(inner, stack)
    elif isinstance(env, AsyncVectorEnv):
        # The running ones are in other processes, so look at twins.
        for make in env.env_fns:
            yield from _layers(stack.enter_context(make()), stack)


def _own_limit(layer: Any) -> int | None:
    if isinstance(layer, gymnasium.wrappers.TimeLimit):
        return layer._max_episode_steps
    # Native vector environments have no wrapper for it, and keep it under this name.
    limit = vars(layer).get("max_episode_steps")
    return limit if isinstance(limit, int) and limit > 0 else None


def _describe_layer(layer: Any) -> str:
    if isinstance(layer, SyncVectorEnv | AsyncVectorEnv):
        return autoreset_mode(layer).name
    return fingerprint(layer)
