"""A recipe as bytes, from which each run gets a copy that shares nothing with any other."""

import contextlib
import dataclasses
import functools
import pickle
import pkgutil
import random
import warnings
from collections.abc import Iterator
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from leadline.core.keys import host_stream
from leadline.envs.gymnasium.recipes import Recipe, load
from leadline.identity import shipping
from leadline.identity.contents import seeded_by_the_system
from leadline.identity.imports import Imports, RunModules, loaded_variables
from leadline.identity.modules import own_modules

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_ASYNC_OPTIONS = (
    *("shared_memory", "copy", "context", "daemon"),
    *("worker", "observation_mode", "autoreset_mode"),
)

# The IDs that a snapshot has registered in this process, which a later one may replace.
_registered: set[str] = set()


class _Met:
    """Is loaded as the random generators that were pickled before it."""


class Pickler(shipping.Pickler):
    never_imported = (gymnasium.Env, gymnasium.vector.VectorEnv)
    reseeds = True
    _generators: tuple[Any, ...] = ()
    _refused: Any = object()

    def reducer_override(self, obj: Any) -> Any:
        if obj is self._refused:
            raise pickle.PicklingError
        if isinstance(obj, _Met):
            return tuple, (self._generators,)
        if obj is np.random.mtrand._rand:  # SciPy's distributions hold it.
            return pkgutil.resolve_name, ("numpy.random.mtrand:_rand",)
        if isinstance(obj, GENERATORS):
            self._generators += (obj,)
        if isinstance(obj, AsyncVectorEnv):
            options = {name: getattr(obj, name) for name in _ASYNC_OPTIONS}
            return functools.partial(type(obj), obj.env_fns, **options), ()
        if isinstance(obj, SyncVectorEnv):
            # `make_vec` leaves a spent generator there.
            return object.__new__, (type(obj),), vars(obj) | {"env_fns": ()}
        if isinstance(obj, EzPickle):
            # It would be made again from its arguments, without what was set on it since.
            since = {name: x for name, x in vars(obj).items() if _pickles_without(obj, x)}
            state = obj.__getstate__(), since
            return object.__new__, (type(obj),), state, None, None, _rebuild
        return super().reducer_override(obj)


def _pickles_without(owner: Any, value: Any) -> bool:
    pickler = Pickler()
    pickler._refused = owner
    try:
        return bool(pickler.dumps(value))
    except Exception:  # A `__reduce__` is anyone's code.
        return False


def _rebuild(env: EzPickle, state: tuple[Any, dict[str, Any]]) -> None:
    env.__setstate__(state[0])
    vars(env).update(state[1])


def is_rebuilt(layer: Any) -> bool:
    """Whether its copy is made by its constructor, and so may lack what was done to it since."""
    return isinstance(layer, EzPickle | AsyncVectorEnv)


def dumps(value: Any) -> bytes:
    return shipping.dumps(value, kind=Pickler)


def _travelling_specs() -> list[EnvSpec]:
    """An environment may make others by ID, which a worker has never seen registered."""
    specs, own = [], own_modules()
    for spec in list(gymnasium.registry.values()):
        # An ID that cannot travel matters only if it is used, and that then fails by its name.
        with contextlib.suppress(Exception):
            named = isinstance(spec.entry_point, str)
            if named and str(spec.entry_point).partition(":")[0] in own:
                spec, named = dataclasses.replace(spec, entry_point=load(spec.entry_point)), False
            (cloudpickle.dumps if named else dumps)(spec)  # Ours is slower, and there are hundreds.
            specs.append(spec)
    return specs


def _register(specs: list[EnvSpec]) -> None:
    for spec in specs:
        if spec.id in _registered or spec.id not in gymnasium.registry:
            _registered.add(spec.id)
            gymnasium.registry[spec.id] = spec


class _Registry:
    """Registers its IDs as it is loaded, ahead of any instance whose loading makes them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _register, (_travelling_specs(),)


def snapshot(recipe: Recipe) -> bytes:
    return dumps((_Registry(), recipe, _Met()))


@contextlib.contextmanager
def apart() -> Iterator[None]:
    """For using a copy in this process as a worker would, with modules of its own."""
    registered = gymnasium.registry.copy()
    try:
        with Imports(loaded_variables()).apart(RunModules()), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")
            yield
    finally:
        # New IDs stay, since an installed package registers its own only once.
        gymnasium.registry.update(registered)


def restore(saved: bytes, seed: int = 0) -> tuple[Recipe, list[tuple[Any, bool]]]:
    """The recipe, and each random generator in it with whether that now follows the seed."""
    with warnings.catch_warnings():
        # A package that this imports registers again the IDs that travelled ahead of it.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        _, recipe, generators = pickle.loads(saved)
    # Every copy would otherwise draw the same numbers. Where the user chose those, they stay.
    marked = [(generator, seeded_by_the_system(generator)) for generator in generators]
    for position, bits in enumerate(x.bit_generator for x, unchosen in marked if unchosen):
        bits.state = type(bits)(host_stream(seed, "generators", position)).state
    return recipe, marked
