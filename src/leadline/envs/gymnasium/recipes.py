"""How to make an environment, whether it was given as an ID, a function or an instance."""

import dataclasses
import importlib
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from leadline.envs import gymnasium_deep_sea
from leadline.errors import InputError, import_extra

AnyEnv = gymnasium.Env | VectorEnv


@dataclasses.dataclass(frozen=True)
class Recipe:
    """`maker(**arguments)`, inside each of `wrappers` in turn."""

    maker: Callable[..., Any]
    arguments: dict[str, Any]
    wrappers: tuple[Callable[..., Any], ...]

    @property
    def is_instance(self) -> bool:
        return isinstance(self.maker, Instance)

    def make(self) -> Any:
        env = self.maker(**self.arguments)
        for wrapper in self.wrappers:
            env = wrapper(env)
        if not isinstance(env, AnyEnv):
            raise TypeError(f"the result is {env!r}, and not a Gymnasium environment")
        return env


@dataclasses.dataclass(frozen=True)
class Instance:
    env: AnyEnv

    def __call__(self) -> AnyEnv:
        return self.env


@dataclasses.dataclass(frozen=True)
class Registered:
    """`gymnasium.make(ID)`, with the code loaded, so that it needs no import by name."""

    spec: EnvSpec
    wrappers: tuple[tuple[Callable[..., gymnasium.Env], dict[str, Any]], ...]

    @classmethod
    def of(cls, source: str) -> "Registered":
        gymnasium_deep_sea.register()
        module, _, name = source.rpartition(":")
        if module == "minigrid":
            import_extra(module, "minigrid", "A MiniGrid environment")
        elif module:
            importlib.import_module(module)
        # As in gymnasium.make, a name without a version means the latest.
        versions = [spec for spec in gymnasium.registry.values() if _unversioned(spec) == name]
        spec = max(versions, key=lambda s: s.version or 0) if versions else gymnasium.spec(name)
        wrappers = tuple((load(w.entry_point), w.kwargs or {}) for w in spec.additional_wrappers)
        loaded = dataclasses.replace(
            spec, entry_point=load(spec.entry_point), additional_wrappers=()
        )
        return cls(loaded, wrappers)

    def __call__(self, **arguments: Any) -> gymnasium.Env:
        # The checker changes nothing, and Leadline's own checks each give one message.
        env = gymnasium.make(self.spec, **{"disable_env_checker": True} | arguments)
        # As in gymnasium.make, those that the entry point applied itself are not applied again.
        applied = len(env.spec.additional_wrappers) if self.wrappers and env.spec else 0
        for wrapper, kwargs in self.wrappers[applied:]:
            env = wrapper(env=env, **kwargs)
        return env


def _unversioned(spec: EnvSpec) -> str:
    return f"{spec.namespace}/{spec.name}" if spec.namespace else spec.name


def load(entry_point: Any) -> Any:
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def maker_of(source: Any) -> Callable[..., Any]:
    if isinstance(source, str):
        return Registered.of(source)
    if isinstance(source, AnyEnv):
        return Instance(source)
    if callable(source):
        return source
    raise InputError(
        f"{source!r} is not a Gymnasium environment. Give an ID, a function that makes one, or an "
        "instance of gymnasium.Env or gymnasium.vector.VectorEnv."
    )
