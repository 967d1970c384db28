"""What was asked for: a configuration, a seed, and the identity that they determine."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from leadline.identity.checksums import digest
from leadline.records.private import shareable
from leadline.records.revision import split_revision

ENSEMBLE_SIZE = "agent.ensemble_size"
# The steps at which each period of a doubling schedule ends. The last is its limit.
PERIOD_ENDS = tuple(20_000 * (2**periods - 1) for periods in range(1, 7))
IMPORTED = "imported"  # The engine of another library's runs.


def canonical(value: Any) -> Any:
    """The one spelling of a setting's value: 3.0 becomes 3, and a list becomes a tuple."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list | tuple):
        return tuple(canonical(item) for item in value)
    return value


@dataclass(frozen=True)
class Budget:
    """How long a run lasts. Exactly one of `episodes` and `steps` is set.

    A run that measures `milestones` may go `until` one of them, instead of `until_discovery`.
    It plays `eval_episodes` greedy episodes after each `eval_every` steps, or if that is 0, at
    growing intervals. It stops once they reach any `until_return`. If it is `doubling`, the agent's
    schedules begin again in each of the periods of `PERIOD_ENDS`.
    """

    episodes: int | None = None
    steps: int | None = None
    until_discovery: bool = False
    milestones: bool = False
    until: str = ""
    eval_every: int = 0
    eval_episodes: int = 0
    until_return: float | None = None
    doubling: bool = False

    @property
    def may_stop(self) -> bool:
        """Whether a run may stop before its budget is spent."""
        return self.until_discovery or bool(self.until) or self.until_return is not None


@dataclass(frozen=True)
class Config:
    """Everything that determines a run but its seed.

    `settings` holds every setting under its full name, such as `agent.ensemble_size`. `checksum`
    covers data and the user's code, if any. The fields after `behaviour` describe and do not
    identify: the parts of the checksum, and in `user_code`, "env" and "agent" if they are.
    """

    agent: str
    env: str
    settings: Mapping[str, Any]
    budget: Budget
    engine: str
    checksum: str = ""
    behaviour: int = 1
    preset: str = field(default="", compare=False)
    data: str = field(default="", compare=False)
    hardness_setting: str = field(default="", compare=False)
    has_success: bool = field(default=True, compare=False)
    env_checksum: str = field(default="", compare=False)
    agent_checksum: str = field(default="", compare=False)
    user_code: str = field(default="", compare=False)
    held: Mapping[str, str] = field(default_factory=dict, compare=False)

    @cached_property
    def settings_json(self) -> str:
        values = {name: canonical(value) for name, value in self.settings.items()}
        if self.budget.milestones:
            values |= {"milestones": True, "until": self.budget.until}
        if self.budget.until_return is not None:
            values["until_return"] = canonical(self.budget.until_return)
        optional = ("eval_every", "eval_episodes", "doubling")
        values |= {name: x for name in optional if (x := getattr(self.budget, name))}
        return json.dumps(values, sort_keys=True)

    @property
    def env_settings_json(self) -> str:
        values = json.loads(self.settings_json)
        return json.dumps({name: x for name, x in values.items() if name.startswith("env.")})

    @property
    def task_checksum(self) -> str:
        """Two runs that agree in this saw the same environment."""
        held = sorted(x for name, x in self.held.items() if name.startswith("env."))
        facts = json.dumps([json.loads(self.env_settings_json), held])
        return digest(self.env, facts, split_revision(self.env_checksum)[0])

    @cached_property
    def shareable_json(self) -> str:
        return shareable(self.settings_json)

    @cached_property
    def id(self) -> str:
        budget = self.budget
        identity = [
            self.behaviour,
            self.agent,
            self.env,
            self.settings_json,
            [budget.episodes, budget.steps, budget.until_discovery],
            self.engine,
            self.checksum,
        ]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:20]

    def run_id(self, seed: int) -> str:
        return f"{self.id}-{seed}"
