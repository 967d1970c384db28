"""A configuration as a user states it, and the budget that it asks for."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leadline.core.environment import Environment, HostEnvironment, Problem
from leadline.core.graded import Graded
from leadline.errors import InputError
from leadline.records.run import PERIOD_ENDS, Budget

DEFAULT_STEPS = 100_000
_EVAL_EPISODES, _EVAL_DECISIONS = 10, 1000  # The second is for a bandit.


@dataclasses.dataclass(frozen=True)
class Request:
    """`settings` has names such as `agent.discount`."""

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
    until_return: float | None = None
    eval_every: int | None = None
    eval_episodes: int | None = None
    start_from: Path | None = None

    def having(self, settings: Mapping[str, Any]) -> "Request":
        return dataclasses.replace(self, settings={**self.settings, **settings})


def budget_of(request: Request, preset: Budget | None, env: Problem) -> Budget:
    if request.episodes is not None and request.steps is not None:
        raise InputError("A budget is in episodes or in steps. Give only one of them.")
    budget = Budget(request.episodes, request.steps)
    if budget == Budget() and request.until_return is not None:
        budget = Budget(steps=PERIOD_ENDS[-1], doubling=True)
    elif budget == Budget():
        episodes = getattr(env, "default_episodes", None)
        budget = Budget(episodes=episodes) if episodes else preset or Budget(steps=DEFAULT_STEPS)
    if bool(request.until) + request.until_discovery + (request.until_return is not None) > 1:
        raise InputError("A run stops at discovery, a milestone or a return. Ask for only one.")
    milestones = request.milestones or bool(request.until)
    if milestones and not (isinstance(env, Graded) and isinstance(env, Environment)):
        raise InputError(
            "Milestones need a known optimal path, as deep-sea has, and this environment has none. "
            "Leave out milestones and until."
        )
    budget = dataclasses.replace(
        budget,
        until_discovery=request.until_discovery,
        milestones=milestones,
        until=request.until or "",
        until_return=request.until_return,
    )
    return _with_evaluation(budget, request, env)


def _with_evaluation(budget: Budget, request: Request, env: Problem) -> Budget:
    if not request.eval_every and request.until_return is None:
        if request.eval_episodes:
            raise InputError("eval_episodes needs eval_every, which says when to play them.")
        return budget
    if isinstance(env, HostEnvironment) and not env.portable:
        raise InputError(
            f"{'eval_every' if request.eval_every else 'until_return'} needs a separate copy of "
            "the environment, but this one cannot be copied. Give a function that opens whatever "
            "the environment needs, and then makes it."
        )
    usual = _EVAL_DECISIONS if env.episode_length == 1 else _EVAL_EPISODES
    episodes = request.eval_episodes or usual
    return dataclasses.replace(budget, eval_every=request.eval_every or 0, eval_episodes=episodes)
