"""Agents that learn nothing, for others to be compared with."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array

from leadline.core.agent import Agent, Allowed, Clock, Stats, restricted
from leadline.core.global_random import OwnGlobalRandom, seed_global_random
from leadline.core.settings import internal, setting
from leadline.errors import InputError

# Answers for the rule in play. Only the thread inside `OwnGlobalRandom` changes it.
_answers: list[Any] = []


class Baseline(Agent):
    """Chooses at random among the allowed actions, and learns nothing."""

    def choose(self, obs: Array, first: Array, allowed: Allowed, key: Array, greedy: bool) -> Array:
        sizes = np.broadcast_to(self.task.action_sizes or self.task.actions, self.task.action_shape)
        logits = jnp.where(np.arange(self.task.actions) < sizes[..., None], 0.0, -jnp.inf)
        return jr.categorical(key, restricted(logits, allowed))

    def init(self, key: Array) -> tuple:
        return ()

    def act(
        self,
        learner: Any,
        actor: None,
        obs: Array,
        first: Array,
        clock: Clock,
        key: Array,
        allowed: Allowed = None,
    ) -> tuple[None, Array, Stats]:
        return None, self.choose(obs, first, allowed, key, greedy=False), {}

    def record(self, learner: Any, transitions: Any, key: Array) -> Any:
        return learner

    def learn(self, learner: Any, actors: None, clock: Clock, key: Array) -> tuple[Any, Stats]:
        return learner, {}

    def values(self, learner: Any, obs: Array) -> tuple[Array, Array]:
        raise InputError("A baseline has no values.")

    def init_policy(self, learner: Any) -> Array:
        return jnp.array(True)

    def policy(self, key: Array, first: Array, obs: Array, allowed: Allowed) -> tuple[Array, Array]:
        """Takes a key in place of a learner."""
        return jnp.array(False), self.choose(obs, first, allowed, key, greedy=True)


class RuleAgent(Baseline):
    """Stands for a policy in plain Python, which is `known` by its code and data.

    A simulator asks the policy itself, and ignores this agent's actions. On an environment written
    in JAX, `make.value()` gives a function of the observation, `first` and the mask.
    """

    name: str = setting("", "The name of its runs. By default, its own.", recorded=False)
    known: Any = internal(static=True)
    make: Any = internal(static=True)

    def choose(self, obs: Array, first: Array, allowed: Allowed, key: Array, greedy: bool) -> Array:
        blank = jnp.zeros(self.task.action_shape, jnp.int32)
        if self.make is None:
            return blank
        return jax.pure_callback(functools.partial(_ask, greedy), blank, obs, first, allowed)


def _ask(*question: Any) -> np.ndarray:
    return _answers[-1](*question)


def calls_python(agent: Agent) -> bool:
    return isinstance(agent, RuleAgent) and agent.make is not None


@contextlib.contextmanager
def answering(agent: Any, seed: int) -> Iterator[None]:
    """Inside it, compiled code can ask an agent's rule, whose errors come out as they are."""
    if not calls_python(agent):
        yield
        return
    rules, errors = functools.cache(lambda _: agent.make.value()), list[BaseException]()

    def answer(greedy: bool, *question: Any) -> np.ndarray:
        try:
            if not errors:
                return np.asarray(rules(greedy)(*jax.tree.map(np.array, question)), np.int32)
        except BaseException as error:  # XLA would keep only its text.
            errors.append(error)
        return np.full(agent.task.action_shape, -1, np.int32)  # The engine stops at this.

    with OwnGlobalRandom():
        seed_global_random(seed, "playing")
        _answers.append(answer)
        try:
            yield
        finally:
            _answers.pop()
            if errors:
                raise errors[0] from None
