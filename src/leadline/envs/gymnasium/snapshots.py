"""A recipe as bytes, from which each run gets a copy that shares nothing with any other."""

import contextlib
import dataclasses
import functools
import io
import pickle
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from leadline.envs.gymnasium.recipes import load
from leadline.identity import modules
from leadline.identity.pickling import Call, Pickler
from leadline.identity.shipping import Parcel

_ASYNC_OPTIONS = (
    *("shared_memory", "copy", "context", "daemon"),
    *("worker", "observation_mode", "autoreset_mode"),
)

# The IDs that a snapshot has registered in this process, which a later one may replace.
_registered: set[str] = set()


def reduce(obj: Any, refused: Any = None) -> Any:
    """How to pickle those of Gymnasium's objects that would fail, or arrive changed."""
    if obj is refused:
        raise pickle.PicklingError
    if isinstance(obj, AsyncVectorEnv):
        options = {name: getattr(obj, name) for name in _ASYNC_OPTIONS}
        return functools.partial(type(obj), obj.env_fns, **options), ()
    if isinstance(obj, SyncVectorEnv):
        # `make_vec` leaves a spent generator there.
        return object.__new__, (type(obj),), vars(obj) | {"env_fns": ()}
    if isinstance(obj, EzPickle):
        # It would be made again from its arguments, without what was set on it since.
        without_it = Pickler(io.BytesIO(), functools.partial(reduce, refused=obj))
        since = {name: x for name, x in vars(obj).items() if without_it.can_send(x)}
        return object.__new__, (type(obj),), (obj.__getstate__(), since), None, None, _rebuild
    return None


def _rebuild(env: EzPickle, state: tuple[Any, dict[str, Any]]) -> None:
    env.__setstate__(state[0])
    vars(env).update(state[1])


def snapshot(value: Any) -> bytes:
    """With the registry, since an environment may make others by IDs that no worker has seen."""
    parcel, specs, users = Parcel(value, reduce), [], modules.user_modules()
    for spec in list(gymnasium.registry.values()):
        # An ID that cannot travel matters only if it is used, and that then fails by its name.
        with contextlib.suppress(Exception):
            if str(spec.entry_point).partition(":")[0] in users:
                spec = dataclasses.replace(spec, entry_point=load(spec.entry_point))
            specs += [spec] * (not Parcel(spec, reduce).opaque)
    return parcel.dumps(first=Call(_register, specs))


def _register(specs: list[EnvSpec]) -> None:
    for spec in specs:
        if spec.id in _registered or spec.id not in gymnasium.registry:
            _registered.add(spec.id)
            gymnasium.registry[spec.id] = spec


@contextlib.contextmanager
def registering_again() -> Iterator[None]:
    """A package that is imported now registers IDs that have travelled ahead of it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")
        yield


@contextlib.contextmanager
def apart() -> Iterator[None]:
    """For using a copy in this process as a worker would, with modules of its own."""
    registered = gymnasium.registry.copy()
    try:
        with modules.apart(), registering_again():
            yield
    finally:
        # New IDs stay, since an installed package registers its own only once.
        gymnasium.registry.update(registered)
