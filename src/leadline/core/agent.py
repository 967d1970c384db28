"""What an agent offers: settings, and pure functions over state that the caller holds."""

import abc
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from leadline.core.settings import internal, setting
from leadline.core.task import Task
from leadline.core.transition import Transition

Stats = dict[str, Array]


class Clock(NamedTuple):
    """Where a run stands during one round, in which every actor takes one step.

    `before` and `after` count environment steps over all actors, and are negative during a
    warm-up. They are shared by all runs in a batch, so a branch on them is a real branch.
    `progress` is the share of the budget that is spent.
    """

    before: Int[Array, ""]
    after: Int[Array, ""]
    progress: Float[Array, ""]

    def completes(self, period: int) -> Int[Array, ""]:
        """How many periods, each of so many steps, end in this round."""
        return self.after // period - self.before // period

    def begins(self, period: int) -> Bool[Array, ""]:
        """Whether a period of so many steps begins in this round. The first begins at step 0."""
        return (self.after - 1) // period > (self.before - 1) // period


def reads_masks(method: Callable[..., Any]) -> bool:
    return "allowed" in inspect.signature(method).parameters


def mask_for(method: Callable[..., Any], allowed: Array | None) -> dict[str, Array]:
    """The keyword that gives a method the action mask, if there is one and the method takes it."""
    return {"allowed": allowed} if allowed is not None and reads_masks(method) else {}


class Agent(eqx.Module):
    """An agent's fields are its settings.

    Its state has two parts: one learner (weights, optimiser, replay), and for each actor the
    hypothesis that it follows. In each round an engine calls `act` for every actor, steps the
    environment, and calls `record` and then `learn`.
    """

    task: Task = internal()
    actors: int = setting(1, "Copies of the environment that step together.", ge=1, le=4096)

    @property
    def members(self) -> int:
        """How many member-updates one gradient step counts as."""
        return 1

    @property
    def warmup_rounds(self) -> int:
        """Rounds that come before the budget, and in which no discovery counts."""
        return 0

    @property
    def learning_periods(self) -> tuple[int, ...]:
        """Periods, in steps, at whose ends alone `record` and `learn` can change how it acts.

        In between, a caller may put those calls off and make several at once.
        """
        return (1,)

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> Any:
        """Returns a new learner."""

    def init_actor(self, learner: Any, key: PRNGKeyArray) -> Any:
        """Returns the first hypothesis of one actor."""
        return None

    @abc.abstractmethod
    def act(
        self, learner: Any, actor: Any, obs: Array, first: Array, clock: Clock, key: PRNGKeyArray
    ) -> tuple[Any, Int[Array, ""], Stats]:
        """Returns one actor's hypothesis, its action, and diagnostics to average over steps.

        `first` says whether `obs` begins an episode. Add a last argument `allowed=None` to be given
        the action mask, when the task has one.
        """

    @abc.abstractmethod
    def record(self, learner: Any, transitions: Transition, key: PRNGKeyArray) -> Any:
        """Takes in one transition per actor."""

    @abc.abstractmethod
    def learn(
        self, learner: Any, actors: Any, clock: Clock, key: PRNGKeyArray
    ) -> tuple[Any, Stats]:
        """Does the learning that is due, and returns diagnostics summed over its gradient steps.

        The diagnostic `updates` counts those steps.
        """

    @abc.abstractmethod
    def values(
        self, learner: Any, obs: Array
    ) -> tuple[Float[Array, " action"], Float[Array, " action"]]:
        """Each action's estimated value, and the standard deviation of that estimate."""

    def value_unit(self, learner: Any) -> Float[Array, ""] | None:
        """The reward that its values count as 1, if they are not in the task's own units."""
        return None

    def diagnose(self, learner: Any) -> Stats:
        """Diagnostics too costly for every step. Called at each point of a run's curves."""
        return {}
