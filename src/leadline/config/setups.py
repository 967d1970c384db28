"""From a request to a setup: its agent, its environment and its configuration."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from leadline.config import baselines, building, parents, registry
from leadline.config.behaviour import behaviour_of
from leadline.config.checksums import Checksums, with_checksums
from leadline.config.presets import find_preset, is_deep_sea
from leadline.config.requests import Request, budget_of
from leadline.core.agent import Agent
from leadline.core.environment import HostEnvironment, Problem
from leadline.core.settings import settings_of
from leadline.engines import evaluation_schedule as schedule
from leadline.engines.dispatch import choose_engine
from leadline.engines.job import Setup
from leadline.engines.metrics import MAX_STEPS, stretch_ends
from leadline.engines.replay_sizes import with_room_for
from leadline.envs import masking
from leadline.errors import InputError
from leadline.identity.known import Known
from leadline.identity.observing import Used
from leadline.parts.baselines import Baseline, RuleAgent
from leadline.parts.q_agent import QAgent
from leadline.records.run import Budget, Config
from leadline.store.migration import added_settings


def _recorded(owner: str, built: Agent | Problem) -> dict[str, Any]:
    declared, implied = settings_of(type(built)), added_settings(type(built))
    return {
        f"{owner}.{name}": value
        for name, value in building.plain_settings(built, registry.name_of).items()
        if declared[name].recorded and (name, value) not in implied.items()
    }


class Builder:
    """Builds the setups of one study. Each environment, with its data, is loaded only once."""

    def __init__(self, out: Path | None = None, on_gpu: bool = False) -> None:
        self._out, self._auto = out, "jax" if on_gpu else "auto"
        self._envs: dict[Any, tuple[Problem, bool, Known]] = {}
        self._checksums = Checksums(out)
        self._named: dict[tuple[str, str], Any] = {}
        self._parents: dict[Path | None, parents.ParentFile] = {}

    @staticmethod
    def agent_class(given: Any) -> type:
        if registry.find_rule(given) is not None:
            return RuleAgent
        return registry.find_class(given, "agent", Agent, registry.PLAYERS)

    def build(self, request: Request) -> Setup:
        agent_class = self.agent_class(request.agent)
        env_class, source = building.find_env(request.env)
        settings, masks_wanted = masking.take_setting(request.settings, env_class)
        given, env_values = building.split_by_owner(settings, agent_class, env_class)
        # Another library's DeepSea has none of the settings of Leadline's.
        if source is None:
            env_values = find_preset(request.preset, is_deep_sea(env_class)).env | env_values
        if (path := request.start_from) and path not in self._parents:
            self._parents[path] = parents.ParentFile(path, agent_class, given, request.env)
        file = self._parents.get(path)
        key = env_class, source if isinstance(source, str) else id(source), repr(env_values), file
        if key not in self._envs:
            translators = file.translators(env_class) if file else {}
            env = building.build_env(env_class, source, env_values, **translators)
            self._envs[key] = env, env.has_success, self._checksums.of(env)
        env, has_success, env_known = self._envs[key]
        preset = find_preset(request.preset, is_deep_sea(env_class, env))

        defaults = preset.for_agent(agent_class)
        if issubclass(agent_class, Baseline):
            defaults = {}
            if file or request.milestones or request.until:
                raise InputError(
                    "A baseline learns nothing, so it takes no start_from, milestones or until. "
                    "Give it a [[part]] without them."
                )
        elif request.preset and not (defaults or preset.budget or preset.env):
            raise InputError(
                f"{agent_class.__name__} has none of the settings of {request.preset}."
            )
        dictated = env.actors if isinstance(env, HostEnvironment) else None
        if dictated:
            defaults["actors"] = dictated
        agent_values = defaults | given
        if file:
            agent_values = file.settings(agent_class, agent_values)
        if "n_step" in settings_of(agent_class) and not getattr(env, "in_lockstep", True):
            if str(given.get("n_step", 1)) != "1":
                raise InputError(
                    "This vector environment spends a step on each reset, so agent.n_step must be "
                    "1. Make it with autoreset_mode=SAME_STEP, or give an ID."
                )
            agent_values["n_step"] = 1
        agent = building.build_agent(agent_class, agent_values, masking.task_for(env, masks_wanted))
        building.refuse_idle(agent, given)
        if dictated and agent.actors != dictated:
            raise InputError(
                f"agent.actors={agent.actors}, but this environment has {dictated}. Leave it unset."
            )
        if isinstance(agent, QAgent) and agent.memory and not getattr(env, "in_lockstep", True):
            raise InputError(
                "This vector environment spends a step on each reset, so agent.memory would mix "
                "its copies up. Make it with autoreset_mode=SAME_STEP, or give an ID."
            )
        agent_name = registry.name_of(agent_class)
        if (rule := registry.find_rule(request.agent)) is not None:
            agent_name = baselines.name_of(rule, str(given.get("name", "")))
            agent, env = baselines.playing(rule, env, source, agent.task, agent.actors)
        hardness = getattr(env, env.hardness_setting, None)
        asked = self._auto if request.engine == "auto" else request.engine
        engine = choose_engine(asked, agent, env, file is not None)
        if self._auto == "jax" != engine:
            raise InputError("The kernel cannot use a GPU. Leave out --engine or --device.")
        budget = budget_of(request, preset.budget, env)
        steps = budget.steps or (budget.episodes or 0) * (env.episode_length or 0)
        if steps and engine == "jax":
            agent = with_room_for(agent, steps + (file.transitions if file else 0))
        config = Config(
            agent=agent_name,
            env=building.env_name(request.env, env),
            settings=masking.recorded(agent.task)
            | _recorded("agent", agent)
            | _recorded("env", env)
            | ({parents.SETTING: file.checksum} if file else {}),
            budget=budget,
            engine=engine,
            behaviour=behaviour_of(agent_class, env_class, engine),
            preset=request.preset or "",
            data=env.data,
            has_success=has_success,
            hardness_setting="" if hardness is None else f"env.{env.hardness_setting}",
        )
        agent_known = self._checksums.of(agent)
        config = with_checksums(config, agent_known, env_known)
        if env_values.get("name") and env_class is registry.family("gymnasium"):
            self._check_name(config, source)
        notes = [*env.notes, *env_known.notes, *agent_known.notes]
        notes += masking.notes(env, agent.task)
        if getattr(agent, "one_step", False) and env.episode_length != 1:
            notes.append(f"{config.agent} assumes one-step episodes, and values no later reward.")
        parent = None
        if file:
            values = building.plain_settings(agent, registry.path_of)
            parent = file.parent_of(agent, values, env, config)
        if self._out and config.env.startswith("bsuite:") and hasattr(env, "log_dir"):
            folder = Path(env.log_dir or self._out / "bsuite").resolve()
            logs = str(folder / _log_name(config, request))
            env = dataclasses.replace(env, log_dir=logs)  # type: ignore[call-arg]
        # Unlike the name in `config`, this one keeps the path to any file.
        name = request.env if source is not None else registry.path_of(env_class)
        name = (
            registry.path_of(name) if isinstance(name, type) and registry.is_gymnax(name) else name
        )
        texts = (
            text for known in (env_known, agent_known) if known.is_users for text in known.texts
        )
        files = (text for text in texts if {".", os.sep} & {*text} and not text.endswith(".py"))
        used = Used(tuple(filter(os.path.isfile, files)), env_known.packages | agent_known.packages)
        env_name = name if isinstance(name, str) else None
        setup = Setup(config, agent, env, env_name, tuple(notes), used, parent)
        if request.until_discovery:
            require_success(setup, "until_discovery")
        _check_length(setup)
        if config.budget.eval_every:
            notes += schedule.notes(setup, stretch_ends(setup.period_ends, agent.actors))
            setup = dataclasses.replace(setup, notes=tuple(notes))
        return setup

    def _check_name(self, config: Config, source: Any) -> None:
        """A name stands for all that an instance holds, so it cannot stand for two."""
        first = self._named.setdefault((config.env_checksum, config.env_settings_json), source)
        if first is not source and not isinstance(source, str):
            raise InputError(
                f"Two instances have env.name={config.settings['env.name']!r} and the same "
                "settings, so they would share their runs. Give each its own name or env.hardness."
            )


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
    """A folder for each agent's version, settings and budget, which bsuite reads as one."""
    agent = {name: value for name, value in config.settings.items() if name.startswith("agent.")}
    budget = Budget(request.episodes, request.steps, request.until_discovery)
    across = Config(config.agent, "", agent, budget, "", config.agent_checksum, config.behaviour)
    return f"{config.agent.rpartition(':')[2]}-{across.id[:8]}"


def _check_length(setup: Setup) -> None:
    budget, actors = setup.config.budget, setup.agent.actors
    asked = f"steps={budget.steps}" if budget.episodes is None else f"episodes={budget.episodes}"
    steps = (budget.episodes or 0) if setup.rounds is None else setup.rounds * actors
    if steps < 1:
        raise InputError(f"{asked} is less than one step for each of {actors} actors. Raise it.")
    if steps > MAX_STEPS:
        raise InputError(f"{asked} is more than the {MAX_STEPS:,} steps that a run may take.")
