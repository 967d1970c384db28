"""From names and settings to a checked agent or environment."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr

from leadline.config import registry
from leadline.core.agent import Agent
from leadline.core.environment import Environment, HostEnvironment, Problem
from leadline.core.settings import parse_settings, settings_of
from leadline.core.task import OneHot, Task
from leadline.errors import InputError, unknown
from leadline.parts.replay_agent import ReplayAgent


def split_by_owner(settings: Mapping[str, Any], agent: type, env: type | None) -> list[dict]:
    """The agent's settings and the environment's, without their prefixes."""
    owners = {"agent": agent} if env is None else {"agent": agent, "env": env}
    split: dict[str, dict[str, Any]] = {"agent": {}, "env": {}}
    for key, value in settings.items():
        owner, _, name = key.partition(".")
        if owner not in owners or name not in settings_of(owners[owner]):
            known = (f"{o}.{known}" for o, cls in owners.items() for known in settings_of(cls))
            whose = " on ".join(registry.name_of(cls).split(":")[-1] for cls in owners.values())
            whose = whose.replace("RuleAgent", "a baseline")
            raise unknown(f"setting for {whose},", key, known)
        split[owner][name] = value
    return list(split.values())


def _is_frame(given: Any) -> bool:
    """Whoever has a DataFrame has imported pandas, and nobody else need wait for it."""
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].DataFrame)


def find_env(given: Any) -> tuple[type, Any]:
    """An environment's class, and the `source` to build it from if it belongs to a family."""
    if isinstance(given, str):
        prefix, colon, source = given.partition(":")
        if colon and (cls := registry.family(prefix)):
            registry.search_working_folder()
            return cls, source
        if not colon and given not in registry.ENVS:
            raise unknown("environment", given, [*registry.ENVS, *registry.FAMILIES])
    if isinstance(given, str) and ":" in given and (maker := registry.find_maker(given)):
        given = maker
    is_gymnax = registry.is_gymnax(given)
    if not isinstance(given, str | type) or registry.is_gymnasium_class(given) or is_gymnax:
        if isinstance(given, Problem):
            raise InputError(
                f"Pass the class {type(given).__name__} and its settings, not an instance."
            )
        cls = registry.family(
            "table" if _is_frame(given) else "gymnax" if is_gymnax else "gymnasium"
        )
        assert cls is not None
        return cls, given
    return registry.find_class(
        given, "environment", (Environment, HostEnvironment), registry.ENVS
    ), None


def build_env(cls: type, source: Any, values: Mapping[str, Any], **internals: Any) -> Problem:
    if source is not None:
        internals["source"] = source
    return cls(**parse_settings(cls, values, "env"), **internals)


def build_agent(cls: type, values: Mapping[str, Any], task: Task) -> Agent:
    values = dict(values)
    if values.get("network") is not None and _takes_a_class(cls):
        values["network"] = registry.find_class(values["network"], "network", eqx.Module, {})
        _check_network(values["network"], task)
    return cls(task=task, **parse_settings(cls, values, "agent"))


def refuse_idle(agent: Any, given: Mapping[str, Any]) -> None:
    """Of the settings that a user has `given`. Their own agent may put any to another use."""
    if registry.name_of(type(agent)) not in registry.AGENTS or not isinstance(agent, ReplayAgent):
        return
    idle = {}
    if agent.target_rate:
        idle["target_period"] = f"agent.target_rate is {agent.target_rate}, and not 0"
    if not isinstance(agent.task.observations, OneHot):
        idle["row_learning_rate"] = "observations are not one-hot"
    if agent.normalise_observations and not agent.scales_observations:
        idle["normalise_observations"] = "observations are categories"
    if agent.network:
        replaced = ("hidden_sizes", "activation", "layer_norm", "row_learning_rate")
        idle |= dict.fromkeys(replaced, "agent.network takes the place of the hidden layers")
    for name in idle.keys() & given.keys():
        if getattr(agent, name) != settings_of(type(agent))[name].default:
            raise InputError(f"agent.{name} would have no effect: {idle[name]}. Leave it out.")


def _takes_a_class(cls: type) -> bool:
    """A user's own agent may mean something else by `network`."""
    declared = settings_of(cls).get("network")
    return declared is not None and declared.kind not in (str, str | None)


def _check_network(network: type, task: Task) -> None:
    torso = eqx.filter_eval_shape(lambda: network(task.observations.shape, jr.key(0)))
    for path, leaf in jax.tree.leaves_with_path(torso):
        if isinstance(leaf, jax.ShapeDtypeStruct) and not jnp.issubdtype(leaf.dtype, jnp.floating):
            raise InputError(
                f"{network.__name__}{jax.tree_util.keystr(path)} is not a float array, but every "
                "array of a network is trained. Make it a tuple, or a global."
            )


def plain_settings(built: Agent | Problem, name_class: Callable[[type], str]) -> dict[str, Any]:
    """Every setting of an agent or environment, in a form that JSON can hold."""
    values = {name: getattr(built, name) for name in settings_of(type(built))}
    values = {name: str(x) if isinstance(x, Path) else x for name, x in values.items()}
    return {name: name_class(x) if isinstance(x, type) else x for name, x in values.items()}


def env_name(given: Any, env: Any) -> str:
    """Names a file without its folder, so that moving the data changes nothing."""
    if _is_frame(given):
        return "table:DataFrame"
    if isinstance(given, str) and given.startswith("table:"):
        return f"table:{Path(given.removeprefix('table:')).name}"
    if isinstance(given, str) and registry.family(given.partition(":")[0]):
        return given
    if registry.is_gymnax(find_env(given)[1]):
        return f"gymnax:{env.source}"
    made = type(env) is registry.family("gymnasium")
    return f"gymnasium:{env.title}" if made else registry.name_of(type(env))
