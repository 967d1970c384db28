"""Versions of what settings compute, so that no run is reused once the code behind it changes."""

import functools

from leadline.config import registry

# Raise an entry when a change alters what existing settings compute, and record the golden runs
# again. Only the runs that it covers are then trained anew. No entry is ever lowered or removed.
BEHAVIOUR = {
    **{"jax": 4, "kernel": 1},
    **{"scout-dqn": 2},
    **{"dqn": 1, "bootstrapped-dqn": 1, "prior-dqn": 1, "bayesian-dqn": 1, "hyper-agent": 1},
    **{"neural-linear": 1, "random": 1},  # The second covers every baseline.
    **{"deep-sea": 1, "cartpole": 1, "cartpole-swingup": 1, "bsuite-swingup": 1, "mnist": 1},
    **{"table:FILE": 1, "gymnasium:ID": 2, "gymnax:ID": 1, "bsuite:ID": 1},
}


def behaviour_of(agent: type, env: type, engine: str) -> int:
    """1, and one more for each time that an entry which covers this run was raised."""
    return 1 + sum(BEHAVIOUR[name] - 1 for name in (*_entries(agent), *_entries(env), engine))


@functools.cache
def _entries(cls: type) -> list[str]:
    """A built-in class's own entry, or those of all the built-in classes that a user's extends."""
    names = {
        path: name for name, path in (registry.PLAYERS | registry.ENVS | registry.FAMILIES).items()
    }
    paths = [f"{base.__module__}:{base.__qualname__}" for base in cls.__mro__]
    covering = [names[path] for path in paths if path in names]
    return covering[:1] if paths[0] in names else covering
