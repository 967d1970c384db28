"""What an agent offers: settings, and pure functions over state that the caller holds."""

import abc
import dataclasses
import inspect
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from leadline.core.settings import internal, setting
from leadline.core.task import Task
from leadline.core.transition import Transition
from leadline.errors import InputError

Stats = dict[str, Array]
Allowed = Bool[Array, "... action"] | None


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


def mask_argument(allowed: Array | None) -> dict[str, Array]:
    """Methods are given `allowed` only on a task with masks, so others need not declare it."""
    return {} if allowed is None else {"allowed": allowed}


def restricted(values: Float[Array, "... action"], allowed: Allowed) -> Float[Array, "... action"]:
    """Minus infinity for each forbidden action. A mask that allows nothing restricts nothing."""
    if allowed is None:
        return values
    return jnp.where(allowed | ~allowed.any(axis=-1, keepdims=True), values, -jnp.inf)


class Agent(eqx.Module):
    """An agent's fields are its settings.

    Its state has two parts: one learner (weights, optimiser, replay), and a state for each actor,
    such as the member that it follows. In each round an engine calls `act` for every actor, steps
    the environment, and calls `record` and then `learn`.
    """

    task: Task = internal()
    replay_rows: int | None = internal()  # If its budget cannot fill its `replay_capacity`.
    actors: int = setting(1, "Copies of the environment that step together.", ge=1, le=4096)

    def __init_subclass__(cls, **options: Any) -> None:
        """A static setting stays static when a subclass gives it another default."""
        super().__init_subclass__(**options)
        for name, field in cls.__dataclass_fields__.items():
            default = vars(cls).get(name, field)
            plain = name in cls.__annotations__ and not isinstance(default, dataclasses.Field)
            if plain and field.metadata.get("static"):
                setattr(cls, name, eqx.field(default=default, static=True))

    def __check_init__(self) -> None:
        for name in ("act", "next_value") if self.task.masked else ():
            try:
                inspect.signature(getattr(self, name, mask_argument)).bind_partial(allowed=None)
            except TypeError:
                raise InputError(
                    f"{type(self).__name__}.{name} has no argument `allowed`, so it cannot keep to "
                    "this task's action mask. Add `allowed=None` to it and obey that, or set "
                    "env.action_mask=false."
                ) from None

    @property
    def members(self) -> int:
        """How many member-updates one gradient step counts as."""
        return 1

    @property
    def warmup_rounds(self) -> int:
        """Rounds that come before the budget, and in which no discovery counts."""
        return 0

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> Any:
        """Returns a new learner."""

    def init_actor(self, learner: Any, key: PRNGKeyArray) -> Any:
        """Returns one actor's first state."""
        return None

    @abc.abstractmethod
    def act(
        self, learner: Any, actor: Any, obs: Array, first: Array, clock: Clock, key: PRNGKeyArray
    ) -> tuple[Any, Int[Array, "..."], Stats]:
        """Returns one actor's state, its action, and diagnostics to average over steps.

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
    ) -> tuple[Float[Array, "... action"], Float[Array, "... action"]]:
        """Each action's estimated value, and the standard deviation of that estimate."""

    def init_policy(self, learner: Any) -> Any:
        """Returns the state with which the greedy policy begins an episode."""
        return None

    def policy(
        self, learner: Any, state: Any, obs: Array, allowed: Allowed
    ) -> tuple[Any, Int[Array, "..."]]:
        """Returns the greedy policy's next state and its action: by default, the best by `values`.

        Evaluation, videos and an `Explorer` that does not explore all act through this.
        """
        return state, jnp.argmax(restricted(self.values(learner, obs)[0], allowed), axis=-1)

    def value_unit(self, learner: Any) -> Float[Array, ""] | None:
        """The reward that its values count as 1, if they are not in the task's own units."""
        return None

    def diagnose(self, learner: Any) -> Stats:
        """Diagnostics too costly for every step. Called at each point of a run's curves."""
        return {}
