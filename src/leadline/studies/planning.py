"""From the parts of a study to its searches."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from leadline.config.building import find_env
from leadline.config.requests import Request
from leadline.config.setups import Builder, require_success
from leadline.config.study_file import MAX_RUNS, Part
from leadline.core.settings import settings_of
from leadline.errors import InputError
from leadline.records.run import ENSEMBLE_SIZE
from leadline.studies.searches.base import Branch, Listed, Search
from leadline.studies.searches.frontier import FrontierWalk

_AS_GIVEN = {field.name for field in dataclasses.fields(Request)} - {"agent", "env"}


def most_runs(part: Part) -> int:
    each = 1 + sum(len(values) for values in part.one_at_a_time.values())
    if part.frontier:
        each = len(part.frontier.ensemble_sizes) * len(part.frontier.hardness)
    if part.optimise:
        each *= part.optimise.trials
    return math.prod(
        [len(part.agent), len(part.env), *map(len, part.grid.values()), each, part.seeds]
    )


def plan(parts: list[Part], builder: Builder) -> list[Branch]:
    if (count := sum(map(most_runs, parts))) > MAX_RUNS:
        raise InputError(
            f"This study has {count:,} runs, and the limit is {MAX_RUNS:,}. "
            "Use fewer values or seeds, or split it."
        )
    return [
        Branch(search, range(part.first_seed, part.first_seed + part.seeds))
        for part in parts
        for search in _searches(part, builder)
    ]


def _searches(part: Part, builder: Builder) -> list[Search]:
    if varied := part.grid.keys() & {
        *part.one_at_a_time,
        *(part.optimise.space if part.optimise else ()),
    }:
        raise InputError(f"{min(varied)} is varied both in the grid and beside it. Keep one.")
    if part.optimise:
        return [_optimisation(part, request, builder) for request in _grid(part)]
    if part.frontier:
        return [_walk(part, request, builder) for request in _grid(part)]
    changes = [{name: x} for name, values in part.one_at_a_time.items() for x in values]
    requests = (request.having(change) for request in _grid(part) for change in [{}, *changes])
    return [Listed(map(builder.build, requests))]


def _optimisation(part: Part, request: Request, builder: Builder) -> Search:
    from leadline.studies.searches.optimise import Optimisation  # Optuna is slow to import.

    def build(values: Mapping[str, Any]) -> Any:
        trial = request.having(values)
        if part.frontier:
            return _walk(part, trial, builder)
        setup = builder.build(trial)
        counts = part.optimise and part.optimise.objective == "discovered"
        return require_success(setup, 'The objective "discovered"') if counts else setup

    assert part.optimise is not None
    rule = "until" if part.until else "until_discovery" if part.until_discovery else None
    rule = rule if part.until_return is None else "until_return"
    if rule and part.optimise.objective in ("score", "final_return"):
        raise InputError(
            f"A run that stops early has no score. Leave out {rule}, or set "
            'optimise.objective = "discovered".'
        )
    return Optimisation(build, **dict(part.optimise))


def _walk(part: Part, request: Request, builder: Builder) -> FrontierWalk:
    assert part.frontier is not None
    hardness = getattr(find_env(request.env)[0], "hardness_setting", "")
    if not hardness:
        raise InputError(
            f"A frontier needs an environment with a hardness, and {request.env} has none."
        )
    others = {*part.grid, *(part.optimise.space if part.optimise else ())}
    if varied := others & {ENSEMBLE_SIZE, f"env.{hardness}"}:
        raise InputError(f"{min(varied)} is varied both by the frontier and beside it. Keep one.")

    def cell(members: int, level: float) -> Any:
        # An agent with no ensemble counts as one member.
        sized = members > 1 or "ensemble_size" in settings_of(builder.agent_class(request.agent))
        size = {ENSEMBLE_SIZE: members} if sized else {}
        setup = builder.build(request.having({**size, f"env.{hardness}": level}))
        return require_success(setup, "A frontier")

    walk = part.frontier
    return FrontierWalk(cell, walk.ensemble_sizes, walk.hardness, walk.patience, walk.consecutive)


def _grid(part: Part) -> Iterator[Request]:
    for agent_entry, env_entry in itertools.product(part.agent, part.env):
        (agent, of_agent), (env, of_env) = _entry("agent", agent_entry), _entry("env", env_entry)
        if twice := part.grid.keys() & {*of_agent, *of_env}:
            raise InputError(f"{min(twice)} is given both with a name and in the grid. Keep one.")
        settings = part.set | of_agent | of_env
        request = Request(agent, env, settings=settings, **part.model_dump(include=_AS_GIVEN))
        for values in itertools.product(*part.grid.values()):
            yield request.having(dict(zip(part.grid, values, strict=True)))


def _entry(owner: str, entry: Any) -> tuple[Any, dict[str, Any]]:
    """An agent or environment, and any settings given with it: `{name = "deep-sea", size = 20}`."""
    if not isinstance(entry, Mapping):
        return entry, {}
    if "name" not in entry:
        raise InputError(
            f"{owner}={dict(entry)} has no name. Settings such as {owner}.NAME belong under [set]."
        )
    # The setting `env.name` has to be written in full.
    given = {key.removeprefix(f"{owner}."): x for key, x in entry.items() if key != "name"}
    return entry["name"], {f"{owner}.{key}": x for key, x in given.items()}
