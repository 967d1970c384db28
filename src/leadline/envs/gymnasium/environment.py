"""Any Gymnasium environment with discrete actions, by ID or as a live instance."""

import contextlib
import dataclasses
import functools
import math
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from pydantic import FiniteFloat, PlainValidator

from leadline.core.environment import HostEnvironment, Simulator
from leadline.core.settings import internal, setting
from leadline.core.task import Task
from leadline.envs import gymnasium_deep_sea
from leadline.envs.adapting import Held, parse_options
from leadline.identity.checksums import digest
from leadline.envs.fingerprint import class_text, describe, fingerprint, mentions
from leadline.envs.gymnasium.copies import Copies
from leadline.envs.gymnasium.episodes import Rules
from leadline.envs.gymnasium.spaces import Codec
from leadline.envs.gymnasium.vector import Vector, autoreset_mode
from leadline.envs.shipping import send_by_value
from leadline.errors import InputError

FALLBACK_LIMIT = 1000
# These watch an environment, or limit it in a way that `episode_limit` records.
_PASSIVE = (
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.TimeLimit,
)


def _level(given: Any) -> int | float | None:
    """A whole number becomes an int, since a constructor may use it as a length."""
    if given is None:
        return None
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(given, bool) and 0 <= (number := float(given)) < math.inf:
            return int(number) if number.is_integer() else number
    raise ValueError("it needs a finite number, 0 or more")


class GymnasiumEnvironment(HostEnvironment):
    """`source` is an ID, `module:ID`, or a single or vector instance, which is left open."""

    hardness_setting: ClassVar[str] = "hardness"

    max_episode_steps: int = setting(
        0, "Truncates episodes. 0 keeps the environment's limit, or 1,000 if it has none.", ge=0
    )
    options: str = setting("", "Keyword arguments for gymnasium.make, as a JSON object.")
    success_return: FiniteFloat | None = setting(
        None, "The return that counts as success. Unset, info's is_success or success decides."
    )
    hardness: Annotated[int | float | None, PlainValidator(_level)] = setting(
        None,
        "The n of the scaling law. It is passed to gymnasium.make, or labels an instance.",
        unrecorded_at=None,
    )
    hardness_option: str = setting(
        "size", "The environment's keyword argument that is its hardness.", unrecorded_at="size"
    )
    source: Any = internal(static=True)
    name: str = internal(static=True)
    codec: Codec = internal(static=True)
    episode_limit: int = internal(static=True)
    _recipe: Held | None = internal(static=True)
    _checksum: str = internal(static=True)

    def __post_init__(self) -> None:
        options = parse_options(self.options)
        with contextlib.ExitStack() as stack:
            if isinstance(self.source, str):
                env = stack.enter_context(_make(self.source, options, self._hardness(options)))
                self._recipe = Held(self.source, _Recipe.of(env))
            else:
                env = _instance(self.source, options)
            self.codec = _codec(env)
            layers = list(_layers(env, stack))
            spec = env.unwrapped.spec
            self.name = spec.id if spec else type(layers[-1]).__name__
            self.episode_limit = self.max_episode_steps or max(
                _limits(layers), default=FALLBACK_LIMIT
            )
            if self._recipe is not None:
                _ship([*self._recipe.value.makers, *map(type, layers)])
            if self.hardness is None:
                self._checksum = _checksum(layers)
            elif self._recipe is None:
                self._checksum = _labelled_checksum(layers, self.hardness_option)
            else:
                self._checksum = self._family_checksum(layers, options, stack)

    def _hardness(self, options: dict[str, Any]) -> dict[str, Any]:
        if self.hardness is None:
            return {}
        if self.hardness_option in options:
            raise InputError(
                f"env.hardness={self.hardness} and env.options both set "
                f"{self.hardness_option!r}. Remove it from env.options."
            )
        return {self.hardness_option: self.hardness}

    def _family_checksum(
        self, layers: list[Any], options: dict[str, Any], stack: contextlib.ExitStack
    ) -> str:
        """Spaces and parameters follow the hardness, so a twin made without it stands for all."""
        try:
            twin = stack.enter_context(_make(self.source, options, {}))
        except InputError:
            # The hardness has no default. What is built still follows from code and arguments.
            made = layers[-1].spec
            registered = gymnasium.spec(made.id)
            return digest(
                describe([registered.kwargs | options, registered.max_episode_steps]),
                describe([_load(made.entry_point)]),
                describe([wrapper.kwargs for wrapper in registered.additional_wrappers]),
                *(class_text(type(layer)) for layer in layers if not isinstance(layer, _PASSIVE)),
            )
        return _checksum(list(_layers(twin, stack)))

    @property
    def task(self) -> Task:
        return self.codec.task

    @property
    def checksum(self) -> str:
        return self._checksum

    @property
    def portable(self) -> bool:
        return self._recipe is not None

    @property
    def in_lockstep(self) -> bool:
        return (self.actors or 1) == 1 or autoreset_mode(self.source) != AutoresetMode.NEXT_STEP

    @property
    def resumable(self) -> bool:
        return self._recipe is not None and not self._recipe.value.spec.nondeterministic

    @property
    def actors(self) -> int | None:
        if self.portable:
            return None
        return self.source.num_envs if isinstance(self.source, VectorEnv) else 1

    def open(self, seed: int, actors: int) -> Simulator:
        rules = Rules(self.episode_limit, self.success_return)
        if self._recipe is not None:
            envs = [self._recipe.value.make() for _ in range(actors)]
            return Copies(envs, self.codec, rules, seed, owned=True)
        if actors != self.actors:
            raise InputError(
                f"agent.actors={actors}, but this instance of {self.name} runs {self.actors}. "
                "Match them, or pass an ID so that Leadline can make copies."
            )
        if isinstance(self.source, VectorEnv):
            return Vector(self.source, self.codec, rules, seed)
        return Copies([self.source], self.codec, rules, seed, owned=False)


def _make(source: str, options: dict[str, Any], hardness: dict[str, Any]) -> gymnasium.Env:
    gymnasium_deep_sea.register()
    try:
        return gymnasium.make(source, **options, **hardness)
    except Exception as error:
        # The constructor is anyone's code, and may refuse its options in any way.
        given = ["these env.options"] if options else []
        given += [f"env.hardness={n} as env.hardness_option={k!r}" for k, n in hardness.items()]
        using = f" with {' and '.join(given)}" if given else ""
        raise InputError(f"Gymnasium cannot make {source!r}{using}: {error}") from error


@dataclasses.dataclass(frozen=True)
class _Recipe:
    """Makes copies in a worker, with no registry and no imports by name."""

    spec: EnvSpec
    wrappers: tuple[tuple[Callable[..., gymnasium.Env], dict[str, Any]], ...]

    @classmethod
    def of(cls, env: gymnasium.Env) -> "_Recipe":
        made = env.unwrapped.spec
        assert made is not None
        registered = gymnasium.spec(made.id)
        spec = dataclasses.replace(
            registered,
            entry_point=_load(made.entry_point),
            kwargs=made.kwargs,
            max_episode_steps=None,  # `Copies` applies the time limit.
            order_enforce=False,
            disable_env_checker=True,
            additional_wrappers=(),
        )
        wrappers = registered.additional_wrappers
        return cls(spec, tuple((_load(w.entry_point), w.kwargs or {}) for w in wrappers))

    @property
    def makers(self) -> list[Any]:
        return [self.spec.entry_point, *(wrapper for wrapper, _ in self.wrappers)]

    def make(self) -> gymnasium.Env:
        env = gymnasium.make(self.spec)
        # As in gymnasium.make, those that the entry point applied itself are not applied again.
        applied = len(env.spec.additional_wrappers) if env.spec else 0
        for wrapper, kwargs in self.wrappers[applied:]:
            env = wrapper(env=env, **kwargs)
        return env


def _load(entry_point: Any) -> Any:
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def _ship(makers: list[Any]) -> None:
    for maker in makers:
        inner = maker.func if isinstance(maker, functools.partial) else maker
        for code in getattr(inner, "__mro__", [inner]):
            send_by_value(sys.modules.get(code.__module__))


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


def _limits(layers: list[Any]) -> list[int]:
    return [limit for layer in layers if (limit := _own_limit(layer))]


def _checksum(layers: list[Any]) -> str:
    spec = layers[0].unwrapped.spec
    return digest(
        _codec(layers[0]).to_json(),
        describe([_limits(layers), spec.kwargs if spec else None]),
        *_describe_layers(layers),
    )


def _labelled_checksum(layers: list[Any], option: str) -> str:
    """Leaves out an instance's hardness and what follows from it, such as its spaces."""
    spec = layers[0].unwrapped.spec
    kwargs = spec.kwargs if spec else {}
    if option not in kwargs and not any(mentions(layer, option) for layer in layers):
        warnings.warn(
            f"{type(layers[-1]).__name__} has no argument {option!r}, so instances that differ "
            "will not be fitted together. Name the one that differs in env.hardness_option.",
            stacklevel=2,
        )
        return _checksum(layers)
    limits = _limits([layer for layer in layers if isinstance(layer, _PASSIVE)])
    others = {name: value for name, value in kwargs.items() if name != option}
    return digest(describe([limits, others]), *_describe_layers(layers, option))


def _describe_layers(layers: list[Any], apart_from: str | None = None) -> Iterator[str]:
    for layer in layers:
        if isinstance(layer, SyncVectorEnv | AsyncVectorEnv):
            yield autoreset_mode(layer).name
        elif not isinstance(layer, _PASSIVE):
            yield fingerprint(layer, apart_from)
