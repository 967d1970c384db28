"""From a policy in plain Python to the agent and the environment that play it."""

import copy
import functools
import inspect
import pickle
import secrets
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from leadline.config import registry
from leadline.core.environment import HostEnvironment, Problem
from leadline.core.task import Rows, Task
from leadline.envs.adapting import Held
from leadline.envs.rules import Rule
from leadline.errors import InputError
from leadline.identity.known import Known
from leadline.identity.shipping import Parcel
from leadline.parts.baselines import RuleAgent


def name_of(policy: Any, given: str = "") -> str:
    """The name under which its runs are stored, which is never a built-in agent's."""
    name = given or getattr(policy, "__name__", type(policy).__name__)
    return f"{policy.__module__}:{name}" if name in registry.PLAYERS else name


def playing(
    policy: Any, env: Problem, source: Any, task: Task, actors: int, travels: bool = True
) -> tuple[RuleAgent, Problem]:
    """A policy that `travels` to workers is copied afresh for each run, actor and evaluation."""
    if "obs_rms" in getattr(policy, "scales", ()):
        raise InputError(
            "This Explorer trained under NormalizeObservation, whose statistics a study would not "
            "keep. Score it with evaluate."
        )
    try:
        if inspect.isfunction(policy):
            inspect.signature(policy).bind_partial(None)
        known = Known.of(policy) if travels else Known(secrets.token_hex(8))
        sent = Parcel(policy).dumps(secrets.token_hex(8)) if travels else b""
    except Exception as error:  # Pickling runs the user's code too.
        raise InputError(
            f"{name_of(policy)} cannot be a baseline: {error}. It must take one observation, and "
            "for a study whatever it uses must be made in a module, or be possible to pickle."
        ) from error
    make = functools.partial(pickle.loads, sent) if travels else lambda: policy
    if isinstance(env, HostEnvironment):
        env = copy.copy(env)
        object.__setattr__(env, "policy", Held(known.checksum, make))
        return RuleAgent(task=task, actors=actors, known=known), env
    if actors > 1 or getattr(env, "choices", None):
        raise InputError(
            "On an environment written in JAX, a Python function plays one actor with discrete "
            "actions. Leave agent.actors unset, or give a Gymnasium environment."
        )
    asked = functools.partial(_on_arrays, make, *_own_terms(env, source))
    return RuleAgent(task=task, known=known, make=Held(known.checksum, asked)), env


def _own_terms(env: Any, source: Any) -> tuple[Callable[[np.ndarray], Any], Any]:
    """What gives an environment's own observation for an agent's, and its own actions."""
    task = env.task
    if hasattr(env, "rows_of"):
        return env.rows_of(source).__getitem__, env.actions
    sizes = np.broadcast_to(task.action_sizes or task.actions, task.action_shape)
    actions = spaces.MultiDiscrete(sizes) if sizes.ndim else spaces.Discrete(task.actions)
    if isinstance(task.observations, Rows):
        return np.asarray(task.observations.table).__getitem__, actions
    return getattr(env, "own_observation", np.asarray), actions


def _on_arrays(make: Callable[[], Any], own: Callable[..., Any], actions: Any) -> Callable:
    rule = Rule(make(), actions)
    return lambda obs, *rest: rule(x[()] if isinstance(x := own(obs), np.ndarray) else x, *rest)
