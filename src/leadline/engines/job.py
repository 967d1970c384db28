"""The unit of work: some runs, advanced for a few seconds, on whichever worker is free."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from leadline.core.agent import Agent
from leadline.core.environment import HostEnvironment, Normalisers, Problem
from leadline.identity.observing import Used
from leadline.records.outcome import Outcome
from leadline.records.run import PERIOD_ENDS, Config

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Parent:
    """A saved agent from which runs start. `learner` holds the arrays that they take over.

    `seed` drew its layout, `steps` counts all its training, and `lineage` names it in a sentence.
    """

    checksum: str
    learner: Arrays
    seed: int
    steps: int
    normalisers: Normalisers
    lineage: str

    def over(self, fresh: Arrays) -> Arrays:
        """A new agent's state, with all that is taken over in its place."""
        return {name: np.array(self.learner.get(name, x), x.dtype) for name, x in fresh.items()}


@dataclass(frozen=True, eq=False)
class Setup:
    """A configuration, with the agent and environment that it describes.

    `env_name` is the name from which the environment can be built again, if it has one. `notes`
    say what was assumed for the user, and `used` follows the files that its runs open.
    """

    config: Config
    agent: Agent
    env: Problem
    env_name: str | None = None
    notes: tuple[str, ...] = ()
    used: Used = field(default_factory=Used)
    parent: Parent | None = None

    def layout_seed(self, seed: int) -> int:
        """What a parent has learnt holds only for its own layout, such as DeepSea's action map."""
        return self.parent.seed if self.parent else seed

    @property
    def has_simulator(self) -> bool:
        """Whether its environment is plain Python, which lives on in a worker between jobs."""
        return isinstance(self.env, HostEnvironment)

    @property
    def on_a_kernel(self) -> bool:
        return self.config.engine == "kernel"

    @property
    def rounds(self) -> int | None:
        """The budget in rounds, unless it is in episodes whose lengths are unknown."""
        budget, length = self.config.budget, self.env.episode_length
        if budget.steps is not None:
            return budget.steps // self.agent.actors
        if budget.episodes is not None and length is not None:
            return budget.episodes * length // self.agent.actors
        return None

    @property
    def period_ends(self) -> tuple[int, ...]:
        """The rounds at which the agent's schedules run out: as a rule, only the last."""
        doubled = PERIOD_ENDS[:-1] if self.config.budget.doubling else ()
        earlier = (-(-steps // self.agent.actors) for steps in doubled)
        return () if self.rounds is None else (*earlier, self.rounds)

    def period_at(self, now: int) -> range:
        """The rounds over which the agent's `progress` goes from 0 to 1. Empty if unknown."""
        periods = itertools.starmap(range, itertools.pairwise((0, *self.period_ends)))
        return next((period for period in periods if now < period.stop), range(0))


@dataclass(frozen=True, eq=False)
class Run:
    """`saved` is the checkpoint to continue from, if any."""

    setup: Setup
    seed: int
    keep_agent: bool = False
    saved: Arrays | None = None

    @property
    def id(self) -> str:
        return self.setup.config.run_id(self.seed)

    @property
    def training_seed(self) -> int:
        """With its parent's seed, a run would meet the very episodes that its replay holds."""
        parent = self.setup.parent
        return (self.seed + int(parent.checksum, 16)) % 2**31 if parent else self.seed


@dataclass(frozen=True)
class Best:
    """An agent after so many steps, and its `score` on other episodes than those that chose it."""

    agent: Arrays
    steps: int
    score: float


@dataclass(frozen=True)
class Update:
    """Where one run stands after a job: it has an outcome, or else a checkpoint."""

    progress: float
    env_steps: int
    member_updates: int
    curves: Arrays
    outcome: Outcome | None = None
    saved: Arrays | None = None
    agent: Arrays | None = None
    best: Best | None = None  # If this job found a better policy than the run had yet.
    notes: tuple[str, ...] = ()  # So far, of a run that goes on.


@dataclass(frozen=True)
class Done:
    """What a job returns. Counts and `seconds` cover this job alone, without compilation."""

    seconds: float
    versions: str
    updates: list[Update]
    marks: dict[str, str] = field(default_factory=dict)
