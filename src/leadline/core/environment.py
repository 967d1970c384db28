"""What environments offer: pure functions for the compiled engines, or a Python simulator."""

import abc
import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from leadline.core.global_random import OwnGlobalRandom
from leadline.core.keys import stream
from leadline.core.task import Task


class Step(NamedTuple):
    """What one action led to. `obs` is the true successor, even when the episode is over.

    `success` marks a discovery. `metrics` are averaged into curves; agents see neither.
    `action_mask` is true for each action that is allowed at `obs`.
    """

    obs: ArrayLike
    reward: ArrayLike
    terminated: ArrayLike
    truncated: ArrayLike = False
    success: ArrayLike = False
    metrics: Mapping[str, ArrayLike] = {}
    action_mask: ArrayLike | None = None


class Chance(NamedTuple):
    """With `probability` a move leads to `slipped` instead. `noise` is the reward's deviation."""

    probability: ArrayLike
    slipped: ArrayLike
    noise: ArrayLike


class FiniteModel(NamedTuple):
    """An environment as tables over (observation, action), for the kernel's simulator.

    `successor` is the all-zero observation where the episode terminates, and only there.
    """

    start: int
    successor: ArrayLike
    reward: ArrayLike
    success: ArrayLike
    metrics: Mapping[str, ArrayLike]
    chance: Chance | None = None


class Problem(eqx.Module):
    """What both kinds of environment declare. Their fields are their settings."""

    # The setting that plays the part of n in the scaling law.
    hardness_setting: ClassVar[str] = ""

    @property
    @abc.abstractmethod
    def task(self) -> Task: ...

    @property
    def episode_length(self) -> int | None:
        """The length of every episode, if all have the same."""
        return None

    @property
    def has_success(self) -> bool:
        """Whether any step can be a success. If none can, discovery is undefined."""
        return True

    @property
    def has_masks(self) -> bool:
        """Whether it may give action masks, used or not."""
        return self.task.masked

    @property
    def notes(self) -> tuple[str, ...]:
        """What had to be assumed to run it."""
        return ()

    @property
    def checksum(self) -> str:
        """Identifies any data or code that the name and settings do not."""
        return ""

    @property
    def data(self) -> str:
        """Says in a few words which data is in use."""
        return ""


class Environment(Problem):
    """An environment written in JAX. It never resets itself, and every episode must end."""

    @property
    def has_success(self) -> bool:
        """Unless `step` leaves `success` at its default."""
        return _ask_of_a_step(self, lambda _, step: step.success is not False, otherwise=True)

    @property
    def has_masks(self) -> bool:
        """If `reset` or `step` gives one."""
        # Tracing Leadline's own to find that out would slow every command's start.
        if self.task.masked or type(self).__module__.startswith("leadline."):
            return self.task.masked

        def gives_one(first: tuple, step: Step) -> bool:
            return any(mask is not None for mask in (*first[2:], step.action_mask))

        return _ask_of_a_step(self, gives_one, otherwise=False)

    def layout(self, key: PRNGKeyArray) -> Any:
        """Draws whatever stays fixed for a whole run, such as a map."""
        return None

    @abc.abstractmethod
    def reset(self, layout: Any, key: PRNGKeyArray) -> tuple[Any, Array] | tuple[Any, Array, Any]:
        """Returns a first state, its observation, and if any action is forbidden there, a mask."""

    @abc.abstractmethod
    def step(self, layout: Any, state: Any, action: Array, key: PRNGKeyArray) -> tuple[Any, Step]:
        """Returns the next state and what the action led to."""


def _ask_of_a_step(
    env: Environment, question: Callable[[tuple, Step], bool], otherwise: bool
) -> bool:
    """Traces `reset` and `step`, and asks a question about the form of what they return."""

    def answer(key: PRNGKeyArray) -> bool:
        layout = env.layout(key)
        first = env.reset(layout, key)
        state = jax.tree.map(jnp.asarray, first[0])
        return question(first, env.step(layout, state, jnp.int32(0), key)[1])

    try:
        return eqx.filter_eval_shape(lambda: answer(stream(0, "layout")))
    except (Exception, SystemExit):  # A run will meet the same fault, and report it.
        return otherwise


class FiniteEnvironment(Environment):
    """An environment with one-hot observations that can also be written out as tables."""

    @abc.abstractmethod
    def model(self, layout: Any) -> FiniteModel: ...


class FiniteBandit(Environment):
    """A bandit over images that can also be written out as tables, with a state for each image."""

    @abc.abstractmethod
    def model(self) -> FiniteModel:
        """Its start means nothing, since each episode draws its own image."""


class Advance(NamedTuple):
    """One step of every actor in a simulator. Each array has a leading axis over actors.

    `step` holds what the actions led to. An actor that spent the call on a reset is not `real`:
    its entry in `step` means nothing. `obs` is what to act on next, and `first` says whether that
    begins an episode.
    """

    step: Step
    real: np.ndarray
    obs: np.ndarray
    first: np.ndarray


# What a lone actor's step led to: the successor, the reward in float32's precision, `terminated`,
# `truncated`, `success`, the successor's mask if the task has any, and what to act on next.
LoneStep = tuple[np.ndarray, float, bool, bool, bool, np.ndarray | None, np.ndarray]

Normalisers = dict[str, dict[str, Any]]  # The `mean` and `var` under each attribute's name.


class Simulator(abc.ABC):
    """The running copies of a Python environment, one per actor, for the whole of one run."""

    @abc.abstractmethod
    def start(self) -> np.ndarray:
        """Seeds the copies, begins their first episodes, and returns the observations."""

    @abc.abstractmethod
    def step(self, actions: np.ndarray) -> Advance:
        """Takes one action per actor, and begins new episodes where the old ones end."""

    @property
    def step_alone(self) -> Callable[[int], LoneStep] | None:
        """A quicker `step`, if there is one actor and it never spends a call on a reset."""
        return None

    def allowed(self) -> np.ndarray | None:
        """If the task is masked, the actions that each actor may take next: [actor, action]."""
        return None

    @abc.abstractmethod
    def drain(self) -> dict[str, tuple[float, int]]:
        """Its own diagnostics since the last call: each one's total, and its count of values."""

    @abc.abstractmethod
    def notes(self) -> list[str]:
        """What it has cut short or had to assume so far."""

    @abc.abstractmethod
    def normalisers(self) -> Normalisers:
        """The running statistics by which its wrappers scale observations or rewards."""

    @abc.abstractmethod
    def freeze(self, normalisers: Normalisers) -> None:
        """Before `start`, makes its wrappers scale by these statistics for good."""

    @abc.abstractmethod
    def close(self) -> None: ...


class HostEnvironment(Problem):
    """An environment written in plain Python. Every episode must end."""

    @property
    def actors(self) -> int | None:
        """The number of actors, if the environment dictates it."""
        return None

    @property
    def in_lockstep(self) -> bool:
        """Whether every call gives a transition for every actor, which n-step returns need."""
        return True

    @property
    def portable(self) -> bool:
        """Whether each run can have a simulator of its own, in any process."""
        return True

    @property
    def fallback_limit(self) -> int | None:
        """Where Leadline cuts its episodes, if neither it nor the user has set a limit."""
        return None

    @abc.abstractmethod
    def open(self, seed: int, actors: int) -> Simulator:
        """It may seed the global random generators, so call it inside an `OwnGlobalRandom`."""

    @contextlib.contextmanager
    def open_apart(self, seed: int, training: Simulator | None = None) -> Iterator[Simulator]:
        """A simulator of the task as it stands in `training`, which cannot notice it.

        The environment must be `portable`.
        """
        with OwnGlobalRandom(), contextlib.closing(self.open(seed, self.actors or 1)) as simulator:
            yield simulator
