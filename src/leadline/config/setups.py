"""From names and settings to a checked agent, environment and configuration."""

import dataclasses
import functools
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr

from leadline.config import parents, registry
from leadline.config.behaviour import behaviour_of
from leadline.config.checksums import Checksums, with_checksums
from leadline.config.presets import find_preset, task_of
from leadline.core.agent import Agent
from leadline.core.environment import Environment, HostEnvironment, Problem
from leadline.core.graded import Graded
from leadline.core.settings import parse_settings, settings_of
from leadline.core.task import Task
from leadline.engines.dispatch import choose_engine
from leadline.engines.greedy import schedule
from leadline.engines.job import Setup
from leadline.engines.metrics import MAX_STEPS, stretch_ends
from leadline.envs import masking
from leadline.errors import InputError, unknown
from leadline.identity.imports import Imports
from leadline.identity.known import Known
from leadline.records.run import Budget, Config
from leadline.store.migration import added_settings

DEFAULT_STEPS = 100_000
_EVAL_EPISODES, _EVAL_DECISIONS = 10, 1000  # The second is for a bandit.
_KINDS = (Environment, HostEnvironment)


@dataclasses.dataclass(frozen=True)
class Request:
    """A configuration as a user states it. `settings` has names such as `agent.discount`."""

    agent: Any
    env: Any
    preset: str | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    episodes: int | None = None
    steps: int | None = None
    until_discovery: bool = False
    engine: str = "auto"
    milestones: bool = False
    until: str | None = None
    eval_every: int | None = None
    eval_episodes: int | None = None
    start_from: Path | None = None

    def having(self, settings: Mapping[str, Any]) -> "Request":
        return dataclasses.replace(self, settings={**self.settings, **settings})


def split_by_owner(settings: Mapping[str, Any], agent: type, env: type | None) -> list[dict]:
    """The agent's settings and the environment's, without their prefixes."""
    owners = {"agent": agent} if env is None else {"agent": agent, "env": env}
    split: dict[str, dict[str, Any]] = {"agent": {}, "env": {}}
    for key, value in settings.items():
        owner, _, name = key.partition(".")
        if owner not in owners or name not in settings_of(owners[owner]):
            known = (f"{o}.{known}" for o, cls in owners.items() for known in settings_of(cls))
            whose = " on ".join(registry.name_of(cls).split(":")[-1] for cls in owners.values())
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
    if not isinstance(given, str | type) or registry.is_gymnasium_class(given):
        if isinstance(given, Problem):
            raise InputError(
                f"Pass the class {type(given).__name__} and its settings, not an instance."
            )
        cls = registry.family("table" if _is_frame(given) else "gymnasium")
        assert cls is not None
        return cls, given
    return registry.find_class(given, "environment", _KINDS, registry.ENVS), None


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


def _takes_a_class(cls: type) -> bool:
    """A user's own agent may mean something else by `network`."""
    declared = settings_of(cls).get("network")
    return declared is not None and declared.kind not in (str, str | None)


def _check_network(network: type, task: Task) -> None:
    torso = eqx.filter_eval_shape(lambda: network(task.observations.shape, jr.key(0)))
    for path, leaf in jax.tree.leaves_with_path(torso):
        if not (
            isinstance(leaf, jax.ShapeDtypeStruct) and jnp.issubdtype(leaf.dtype, jnp.floating)
        ):
            raise InputError(
                f"{network.__name__}{jax.tree_util.keystr(path)} is not a float array, but every "
                "leaf of a network is trained. Put it in a static field, or call it directly."
            )


def plain_settings(built: Agent | Problem, name_class: Callable[[type], str]) -> dict[str, Any]:
    """Every setting of an agent or environment, in a form that JSON can hold."""
    values = {name: getattr(built, name) for name in settings_of(type(built))}
    values = {name: str(x) if isinstance(x, Path) else x for name, x in values.items()}
    return {name: name_class(x) if isinstance(x, type) else x for name, x in values.items()}


def _recorded(owner: str, built: Agent | Problem) -> dict[str, Any]:
    declared, implied = settings_of(type(built)), added_settings(type(built))
    return {
        f"{owner}.{name}": value
        for name, value in plain_settings(built, registry.name_of).items()
        if declared[name].recorded and (name, value) not in implied.items()
    }


class Builder:
    """Builds the setups of one study. Each environment, with its data, is loaded only once."""

    def __init__(self, out: Path | None = None) -> None:
        self._out = out
        self._envs: dict[Any, Problem] = {}
        self._checksums = Checksums(out)
        self._known: dict[Any, Known] = {}
        self._has_success: dict[Any, bool] = {}
        self._named: dict[tuple[str, str], Any] = {}
        self._parent_file = functools.cache(parents.ParentFile)

    @staticmethod
    def agent_class(given: Any) -> type:
        return registry.find_class(given, "agent", Agent, registry.AGENTS)

    def build(self, request: Request) -> Setup:
        agent_class, (env_class, source) = self.agent_class(request.agent), find_env(request.env)
        preset = find_preset(request.preset, task_of(env_class, source))
        settings, masks_wanted = masking.settings_for(request.settings, agent_class, env_class)
        agent_values, env_values = split_by_owner(settings, agent_class, env_class)
        # Another library's DeepSea has none of the settings of Leadline's.
        env_values = (preset.env if source is None else {}) | env_values
        file = self._parent_file(request.start_from) if request.start_from else None
        key = env_class, source if isinstance(source, str) else id(source), repr(env_values), file
        if key not in self._envs:
            translators = file.translators(env_class) if file else {}
            self._envs[key] = build_env(env_class, source, env_values, **translators)
            self._has_success[key] = self._envs[key].has_success
            self._known[key] = self._checksums.of(self._envs[key])
        env, env_known = self._envs[key], self._known[key]
        preset = find_preset(
            request.preset, task_of(env_class, source, getattr(env, "lineage", ()))
        )

        defaults = preset.for_agent(agent_class)
        dictated = env.actors if isinstance(env, HostEnvironment) else None
        if dictated:
            defaults["actors"] = dictated
        agent_values = defaults | agent_values
        if file:
            agent_values = file.settings(agent_class, agent_values)
        agent = build_agent(agent_class, agent_values, masking.task_for(env, masks_wanted))
        if dictated and agent.actors != dictated:
            raise InputError(
                f"agent.actors={agent.actors}, but this environment has {dictated}. Leave it unset."
            )
        if getattr(agent, "n_step", 1) != 1 and not getattr(env, "in_lockstep", True):
            warnings.warn(
                "This vector environment spends a step on each reset, which cuts most n-step "
                "returns short. Make it with autoreset_mode=SAME_STEP, or give an ID.",
                stacklevel=2,
            )
        hardness = getattr(env, env.hardness_setting, None)
        engine = choose_engine(request.engine, agent, env, file is not None)
        config = Config(
            agent=registry.name_of(agent_class),
            env=_env_name(request.env, env),
            settings=masking.recorded(agent.task)
            | _recorded("agent", agent)
            | _recorded("env", env)
            | ({parents.SETTING: file.checksum} if file else {}),
            budget=_with_evaluation(_budget(request, preset.budget, env), request, env),
            engine=engine,
            behaviour=behaviour_of(agent_class, env_class, engine),
            preset=request.preset or "",
            data=env.data,
            has_success=self._has_success[key],
            hardness_setting="" if hardness is None else f"env.{env.hardness_setting}",
        )
        agent_known = self._checksums.of(agent)
        config = with_checksums(config, agent_known, env_known)
        if env_values.get("name") and env_class is registry.family("gymnasium"):
            self._check_name(config, source)
        notes = [*env.notes, *env_known.notes, *agent_known.notes]
        notes += masking.notes(env, agent.task, agent_class)
        if getattr(agent, "one_step", False) and getattr(env, "episode_length", None) != 1:
            notes.append(f"{config.agent} assumes one-step episodes, and values no later reward.")
        if preset.borrowed:
            notes.append(
                f"The preset {request.preset} has no recipe for {config.env}, so {preset.borrowed} "
                "was used."
            )
        parent = None
        if file:
            own = plain_settings(agent, registry.path_of)
            parent, carried = file.parent_of(agent, own, env, config)
            notes += carried
        if self._out and config.env.startswith("bsuite:") and hasattr(env, "log_dir"):
            folder = Path(env.log_dir or self._out / "bsuite").resolve()
            logs = str(folder / _log_name(config, request))
            env = build_env(env_class, source, env_values | {"log_dir": logs})
        # Unlike the name in `config`, this one keeps the path to any file.
        name = request.env if source is not None else registry.path_of(env_class)
        imports = Imports(files=[f for k in (env_known, agent_known) if k.own for f in k.files])
        env_name = name if isinstance(name, str) else None
        setup = Setup(config, agent, env, env_name, tuple(notes), imports, parent=parent)
        if request.until_discovery:
            require_success(setup, "until_discovery")
        _check_length(setup)
        if config.budget.eval_every:
            notes += schedule.notes(setup, stretch_ends(setup.rounds, agent.actors))
            setup = dataclasses.replace(setup, notes=tuple(notes))
        return _with_other_engine(setup) if request.engine == "auto" else setup

    def _check_name(self, config: Config, source: Any) -> None:
        """A name stands for all that an instance holds, so it cannot stand for two."""
        settings = {k: x for k, x in config.settings.items() if k.startswith("env.")}
        first = self._named.setdefault((config.env_checksum, repr(settings)), source)
        if first is not source and not isinstance(source, str):
            raise InputError(
                f"Two instances have env.name={settings['env.name']!r} and the same settings, so "
                "they would share their runs. Give each its own name or env.hardness."
            )


def _with_other_engine(setup: Setup) -> Setup:
    if not setup.on_a_kernel:
        return setup
    behaviour = behaviour_of(type(setup.agent), type(setup.env), "jax")
    general = dataclasses.replace(setup.config, engine="jax", behaviour=behaviour)
    return dataclasses.replace(setup, general=general)


def require_success(setup: Setup, purpose: str) -> Setup:
    if not setup.config.has_success:
        kind, remedy = type(setup.env), "Give its Step a `success`"
        if "success_return" in settings_of(kind):
            remedy = "Set env.success_return to the return that counts as one"
        elif kind.__module__.startswith("leadline."):
            remedy = "Leave it out"
        if kind is registry.family("gymnasium"):
            remedy += ', or have the environment report info["is_success"]'
        raise InputError(
            f"{purpose} needs a success to find, but {setup.config.env} signals none. {remedy}."
        )
    return setup


def _log_name(config: Config, request: Request) -> str:
    """One folder for each agent, settings and budget, which bsuite's loader reads as one."""
    agent = {name: value for name, value in config.settings.items() if name.startswith("agent.")}
    across_tasks = Config(
        config.agent,
        "",
        agent,
        Budget(request.episodes, request.steps, request.until_discovery),
        "",
    )
    return f"{config.agent.rpartition(':')[2]}-{across_tasks.id[:8]}"


def _env_name(given: Any, env: Any) -> str:
    """Names a file without its folder, so that moving the data changes nothing."""
    if _is_frame(given):
        return "table:DataFrame"
    if isinstance(given, str) and given.startswith("table:"):
        return f"table:{Path(given.removeprefix('table:')).name}"
    if isinstance(given, str) and registry.family(given.partition(":")[0]):
        return given
    made = type(env) is registry.family("gymnasium")
    return f"gymnasium:{env.title}" if made else registry.name_of(type(env))


def _budget(request: Request, preset: Budget | None, env: Problem) -> Budget:
    if request.episodes is not None and request.steps is not None:
        raise InputError("A budget is in episodes or in steps. Give only one of them.")
    budget = Budget(request.episodes, request.steps)
    if budget == Budget():
        episodes = getattr(env, "default_episodes", None)
        budget = Budget(episodes=episodes) if episodes else preset or Budget(steps=DEFAULT_STEPS)
    if request.until and request.until_discovery:
        raise InputError(f"A run stops at discovery or once {request.until}. Ask for only one.")
    milestones = request.milestones or bool(request.until)
    if milestones and not (isinstance(env, Graded) and isinstance(env, Environment)):
        raise InputError(
            "Milestones need a known optimal path, as deep-sea has, and this environment has none. "
            "Leave out milestones and until."
        )
    rules = request.until_discovery, milestones, request.until or ""
    return Budget(budget.episodes, budget.steps, *rules)


def _with_evaluation(budget: Budget, request: Request, env: Problem) -> Budget:
    if not request.eval_every:
        if request.eval_episodes:
            raise InputError("eval_episodes needs eval_every, which says when to play them.")
        return budget
    if isinstance(env, HostEnvironment) and not env.portable:
        raise InputError(
            "eval_every needs a separate copy of the environment, but this one cannot be copied. "
            "Give a function that opens whatever the environment needs, and then makes it."
        )
    usual = _EVAL_DECISIONS if env.episode_length == 1 else _EVAL_EPISODES
    episodes = request.eval_episodes or usual
    return dataclasses.replace(budget, eval_every=request.eval_every, eval_episodes=episodes)


def _check_length(setup: Setup) -> None:
    budget, actors = setup.config.budget, setup.agent.actors
    asked = f"steps={budget.steps}" if budget.episodes is None else f"episodes={budget.episodes}"
    steps = (budget.episodes or 0) if setup.rounds is None else setup.rounds * actors
    if steps < 1:
        raise InputError(f"{asked} is less than one step for each of {actors} actors. Raise it.")
    if steps > MAX_STEPS:
        raise InputError(f"{asked} is more than the {MAX_STEPS:,} steps that a run may take.")
