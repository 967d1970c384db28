"""Scout DQN: a steady double DQN, and beside it a value of novelty that only its behaviour uses."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from leadline.core.agent import Clock, Stats
from leadline.core.settings import setting
from leadline.core.task import OneHot
from leadline.core.transition import Transition
from leadline.errors import InputError
from leadline.parts import loops, novelty
from leadline.parts.appetite import BRAKE_PERIOD, Brake, Search, appetite, boldness
from leadline.parts.control import when
from leadline.parts.ensemble import Ensemble
from leadline.parts.learner import LearnerState
from leadline.parts.normalisers import LARGEST_VALUE
from leadline.parts.novelty import CountGrids, CountTable
from leadline.parts.q_agent import QAgent
from leadline.parts.replay import Replay
from leadline.parts.sparse_layer import first_copies
from leadline.parts.td import (
    Allowed,
    Batch,
    decision_stats,
    greedy_value,
    random_action,
    restricted,
    td_target,
    value_of,
)

_HEAD_SCALE, _ROW_STD, _MEAN_BONUS = 0.01, 0.5, 0.3
_REVISIT_SHARE = 1e-3  # Of the bonus. It is not zero, since a batch may hold nothing else.
_REDRAW_CHANCE = 1 / 2000  # At each step, so that an endless episode does not keep one appetite.
# In the table, a wasted step costs only 1 - γ of novelty, which the values' noise would drown. So
# it is followed harder, and for less long, which leaves time for them to settle.
_TABLE_BONUS_SCALE, _TABLE_DECAY_SPEED = 10, 2
_REHEARSED_LEAD, _SURVEYED_STEPS = 0.02 * LARGEST_VALUE, 1024


def _rows(networks: Ensemble) -> Float[Array, "member state unit"]:
    return networks.torso.layers[0].weight  # type: ignore[attr-defined]


def _with_rows(networks: Ensemble, rows: Array | None) -> Ensemble:
    return eqx.tree_at(_rows, networks, rows, is_leaf=lambda node: node is None)


def _rows_and_moments(learner: LearnerState) -> list[Array]:
    adam = learner.opt_state[0]
    return [_rows(learner.online), _rows(adam.mu), _rows(adam.nu)]


class Actor(NamedTuple):
    """`place` is where its appetite lies within their range."""

    place: Float[Array, ""]
    trail: loops.Trail
    memory: Array | None


class ScoutDQN(QAgent):
    """Explores by seeking novelty, which it values apart from reward, with an appetite that fades.

    Its networks are an ensemble on one batch: the values of reward, and those of novelty. One-hot
    observations need only the first, since a table holds the novelty of all of them.
    """

    learning_rates = ("learning_rate", "row_learning_rate")

    replay_capacity: int = 250_000
    target_rate: float = 0.02
    appetite: float = setting(1.0, "Multiplies the weight of novelty against reward.", ge=0)
    search_boost: float = setting(30.0, "Multiplies the appetite until an episode has paid.", ge=1)
    exploration_fraction: float = setting(
        0.85, "Share of the budget over which the appetite falls to zero.", gt=0
    )
    epsilon: float = setting(0.002, "Chance of a random action.", ge=0, le=1)
    novelty_table: bool = setting(True, "Keep a table of observations that recur exactly.")
    episodic_novelty: bool = setting(True, "Cut the novelty of what an episode has just met.")
    brake: bool = setting(True, "Cut the appetite while rewards are far below random play's.")
    avoid_loops: bool = setting(True, "Shun a repeated action, where only an ending pays.")
    rehearse: bool = setting(True, "For a while, replay more of the episode that first paid.")
    row_learning_rate: float = setting(
        1e-2, "Step size of the first layer's weights, on one-hot observations.", gt=0
    )

    def __check_init__(self) -> None:
        if not self.target_rate:
            raise InputError("agent.target_rate=0 cannot be used: scout-dqn's target is soft.")
        if self.discount == 1:
            raise InputError(
                "agent.discount=1 cannot be used: scout-dqn would find nothing novel. Try 0.999."
            )

    @property
    def members(self) -> int:
        return 1 if self.has_table and isinstance(self.observations, OneHot) else 2

    @property
    def has_table(self) -> bool:
        return self.novelty_table and not self.task.action_shape

    @property
    def counts_visits(self) -> bool:
        return self.episodic_novelty and self.members > 1

    @property
    def watches_loops(self) -> bool:
        return self.avoid_loops and self.normalise_rewards and self.has_table and not self.memory

    @property
    def has_lazy_rows(self) -> bool:
        """Whether a step of the optimiser leaves alone the one-hot rows that its batch lacks."""
        return isinstance(self.observations, OneHot) and self.network is None

    def init(self, key: PRNGKeyArray) -> LearnerState:
        network_key, cell_key = jr.split(key)
        observations, members = self.observations, jnp.arange(self.members)
        task = dataclasses.replace(self.task, observations=observations)
        online = Ensemble.draw(task, members, self.new_torso, False, self.weight_init, network_key)
        online = online.scaled(_HEAD_SCALE)
        if self.has_lazy_rows:
            # One input is on at a time, so the weights should not shrink as states are added.
            online = _with_rows(online, _ROW_STD * _rows(online) / _rows(online).std())
        first_rebuild = min(self.first_learning_step, self.replay_capacity)
        cells = (
            CountGrids.empty(observations, first_rebuild, cell_key) if self.members > 1 else None
        )
        extras = {
            "states": jnp.zeros(2, jnp.int32) if self.has_table else None,
            "cells": None if cells is None else jnp.zeros(novelty.TABLES, jnp.int32),
            "revisit": jnp.array(False) if self.counts_visits else None,
        }
        visited = jnp.stack([loops.blank_trail()] * self.actors) if self.counts_visits else None
        return self.new_learner(
            online,
            replay=self.new_replay(extras),
            target=self._lagging(online),
            table=CountTable.empty(observations, self.task.actions) if self.has_table else None,
            cells=cells,
            recalled_visits=visited,
            search=Search.begin(self.actors),
            brake=Brake.begin(),
            flatness=jnp.ones(()),
            futile_loops=jnp.array(False),
        )

    def init_actor(self, learner: LearnerState, key: PRNGKeyArray) -> Actor:
        return Actor(jr.uniform(key), loops.blank_trail(), self.blank_memory())

    def act(
        self,
        learner: LearnerState,
        actor: Actor,
        obs: Array,
        first: Array,
        clock: Clock,
        key: PRNGKeyArray,
        allowed: Allowed = None,
    ) -> tuple[Actor, Int[Array, "..."], Stats]:
        task, (memory, seen) = self.task, self.recall(actor.memory, obs, first)
        draws = jr.uniform(key, (4, *task.action_shape))
        (redraw, drawn), (explore, pick) = draws.reshape(4, -1)[:2, 0], draws[2:]
        place = jnp.where(first | (redraw < _REDRAW_CHANCE), drawn, actor.place)
        values, novel, known = self.values_and_novelty(learner, seen)
        paid, spent = learner.search.paid, clock.progress / self.exploration_fraction
        weight = self.appetite * learner.brake.share * jnp.where(known, _TABLE_BONUS_SCALE, 1)
        weight *= boldness(learner.flatness, jnp.where(paid, 1, self.search_boost))
        weight *= appetite(place, jnp.where(paid & known, _TABLE_DECAY_SPEED, 1) * spent)
        trail, digest = jnp.where(first, 0, actor.trail), self._digest(obs)
        if self.episodic_novelty and self.has_table:
            novel /= 1 + loops.tries(trail, digest, len(values))
        wanted = values + weight * LARGEST_VALUE * novel
        trail, followed = self._best(learner, trail, digest, wanted, allowed)
        # The brake must first see what random play earns.
        at_random = (explore < self.epsilon) | (self.brake & ~learner.brake.ready)
        random = random_action(pick, task.action_sizes or task.actions, allowed)
        action = jnp.where(at_random, random, followed)
        # Unless the action waits for it, XLA reads this after `record`, from a copy of the table.
        chosen = value_of(novel, action).mean()
        action = jnp.where(jnp.isnan(chosen), followed, action)
        stats = {"random_action": at_random.any(), "novelty": chosen, "brake": learner.brake.share}
        stats |= decision_stats(action, values, values, allowed)
        return Actor(place, trail, memory), action, stats

    def _best(
        self, learner: LearnerState, trail: Any, digest: Array, values: Array, allowed: Allowed
    ) -> tuple[Any, Array]:
        """The next trail, and the best action once any that would repeat a loop has lost by it."""
        if not self.has_table:
            return trail, jnp.argmax(restricted(values, allowed), axis=-1)
        if self.watches_loops:
            tries = loops.tries(trail, digest, len(values))
            values -= jnp.where(learner.futile_loops, loops.PENALTY * tries, 0)
        action = jnp.argmax(restricted(values, allowed))
        return loops.extended(trail, digest, action), action

    def _digest(self, obs: Array) -> Array:
        return novelty.digests(self.task.observations, obs)[1]

    def init_policy(self, learner: LearnerState) -> Any:
        return loops.blank_trail() if self.watches_loops else super().init_policy(learner)

    def policy(
        self, learner: LearnerState, state: Any, obs: Array, allowed: Allowed
    ) -> tuple[Any, Array]:
        if not self.watches_loops:
            return super().policy(learner, state, obs, allowed)
        return self._best(learner, state, self._digest(obs), self.values(learner, obs)[0], allowed)

    def values_and_novelty(self, learner: LearnerState, obs: Array) -> tuple[Array, Array, Array]:
        """Each action's value and novelty, and whether that novelty is the table's.

        The table knows it where an action has been tried, and a network elsewhere.
        """
        outputs = self._on_batch(learner.online, jnp.asarray(obs)[None])[:, 0]
        if not self.has_table:
            return outputs[0], outputs[1] / LARGEST_VALUE, jnp.array(False)
        _, row = learner.table.row_of(self.observations, obs)
        known = (self.members == 1) | learner.table.tries[row].any()
        novel = jnp.where(known, 1 - learner.table.explored[row], outputs[-1] / LARGEST_VALUE)
        return outputs[0], novel, known

    def q(self, network: Ensemble, seen: Array) -> Float[Array, "sample ... action"]:
        return self._on_batch(jax.tree.map(lambda weights: weights[:1], network), seen)[0]

    def record(self, learner: Any, transitions: Transition, key: PRNGKeyArray) -> Any:
        revisit = None
        if self.counts_visits:
            reached = jax.vmap(self._digest)(transitions.next_obs), transitions.ended
            visited, revisit = jax.vmap(loops.visit)(learner.recalled_visits, *reached)
            learner = learner._replace(recalled_visits=visited)
        return super().record(learner, transitions._replace(extras={"revisit": revisit}), key)

    def store(self, learner: LearnerState, seen: Transition, key: PRNGKeyArray) -> LearnerState:
        observations, table, cells = self.observations, learner.table, learner.cells
        extras = seen.extras | {"cells": None, "states": None}
        if table is not None:
            table, extras["states"] = table.with_rows(observations, seen)
        if cells is not None:
            places = jax.vmap(lambda one: learner.cells.of(observations, one))(seen)
            extras["cells"], cells = places, cells.counted(places, jnp.ones(self.actors, bool))
        learner = super().store(learner, seen._replace(extras=extras), key)
        if table is not None:
            table = table.after_round(learner.replay, self.actors, self.discount)
        learner = learner._replace(table=table, cells=cells, search=learner.search.add(seen))
        return self._surveyed(learner)

    def _surveyed(self, learner: LearnerState) -> LearnerState:
        replay, start = learner.replay, self.first_learning_step

        def survey(old: tuple[Brake, Array, Array]) -> tuple[Brake, Array, Array]:
            brake, _, futile = old
            rewards = self.latest(replay, max(min(BRAKE_PERIOD, start) // self.actors, 2)).reward
            if self.brake:
                brake = brake.after(replay.items.reward[:start], rewards)
            if self.watches_loops:
                recent = self.latest(replay, -(-_SURVEYED_STEPS // self.actors))
                futile = loops.are_futile(learner.returns, recent, self.task.actions)
            return brake, (rewards == jnp.roll(rewards, 1, axis=0)).mean(dtype=float), futile

        due = self.is_survey_due(replay, BRAKE_PERIOD) & (replay.added >= start)
        known = learner.brake, learner.flatness, learner.futile_loops
        brake, flatness, futile = when(due, survey, known)
        return learner._replace(brake=brake, flatness=flatness, futile_loops=futile)

    def learn(
        self, learner: LearnerState, actors: Array, clock: Clock, key: PRNGKeyArray
    ) -> tuple[LearnerState, Stats]:
        return super().learn(self._with_cells_rebuilt(learner), actors, clock, key)

    def _with_cells_rebuilt(self, learner: LearnerState) -> LearnerState:
        """Each time that replay has doubled."""
        if learner.cells is None:
            return learner
        observations, replay = self.observations, learner.replay
        plain = jnp.zeros(observations.shape), jnp.ones(observations.shape)
        scale = learner.spread[:2] if self.scales_observations else plain

        def rebuild(old: tuple[CountGrids, Array]) -> tuple[CountGrids, Array]:
            fitted = old[0].fitted(observations, replay, replay.size, *scale)
            return fitted.recounted(observations, replay, replay.size, old[1])

        extras, due = replay.items.extras, learner.cells.next_rebuild <= replay.size
        cells, places = when(due, rebuild, (learner.cells, extras["cells"]))
        items = replay.items._replace(extras=extras | {"cells": places})
        return learner._replace(cells=cells, replay=Replay(items, replay.added, replay.frames))

    def targets(
        self, learner: LearnerState, actors: Array, batch: Batch
    ) -> Float[Array, "member sample"]:
        target = learner.target
        if self.has_lazy_rows:
            target = _with_rows(target, _rows(learner.online))
        selector, values = (self._on_batch(x, batch.next_obs) for x in (learner.online, target))
        allowed = None if batch.next_allowed is None else batch.next_allowed[None]
        later = self.joint(greedy_value(values, selector, allowed))
        of_reward = td_target(batch, self.bounded(learner, later[0]))
        if learner.cells is None:
            return of_reward[None]
        bonus = learner.cells.bonus(batch.extras["cells"])
        if self.counts_visits:
            bonus *= jnp.where(batch.extras["revisit"], _REVISIT_SHARE, 1)
        # Against the batch's mean, or else the network's own noise would drown it as counts grow.
        bonus *= _MEAN_BONUS * LARGEST_VALUE / bonus.mean()
        onward = jnp.where(batch.terminated, 0, later[1].clip(0, LARGEST_VALUE))
        return jnp.stack([of_reward, bonus + batch.discount * (onward - bonus)])

    def loss(
        self, online: Ensemble, learner: LearnerState, batch: Batch, targets: Array
    ) -> tuple[Array, Array]:
        outputs = self._on_batch(online, batch.obs)
        values = self.joint(value_of(outputs, batch.action[None]))
        loss = jnp.mean((values - targets) ** 2)
        if self.rehearse:
            short = self._shortfall(outputs[0], batch.action)
            loss += jnp.where(batch.extras["rehearsed"], short, 0).mean()
        return loss, values[0]

    def _shortfall(self, values: Array, action: Array) -> Float[Array, " sample"]:
        """Of an action's lead. The others may have left replay, and would else rise with it."""
        taken = jax.nn.one_hot(action, self.task.actions, dtype=bool)
        lead = value_of(values, action) - jnp.where(taken, -jnp.inf, values).max(axis=-1)
        return self.joint(jnp.maximum(_REHEARSED_LEAD - lead, 0) ** 2)

    def _on_batch(self, networks: Ensemble, obs: Array) -> Float[Array, "member sample action"]:
        return self.by_action(networks.values(self.observations, obs[None]))

    def update(
        self, learner: LearnerState, actors: Array, key: PRNGKeyArray
    ) -> tuple[LearnerState, Array, Array]:
        slots, rehearsed = self._with_rehearsal(learner, self.sampled(learner, key))
        batch = self.batch_at(learner, slots)
        batch = batch._replace(extras=batch.extras | {"rehearsed": rehearsed})
        new, loss, value = self.sgd_step(learner, batch, self.targets(learner, actors, batch))
        if self.has_table:
            # Uniformly: its stale values are those of the steps that have not been taken lately.
            steps = learner.replay.sample(key, self.batch_size)
            new = new._replace(table=learner.table.replayed(steps, self.discount))
        return new, loss, value

    def _with_rehearsal(self, learner: LearnerState, slots: Array) -> tuple[Array, Array]:
        """Half of a batch is the episode that first paid, for an eighth of the search's time."""
        search, replay = learner.search, learner.replay
        since = replay.added - search.steps
        lasts = search.paid & (since < jnp.minimum(search.steps // 8, replay.capacity // 2))
        length, actor = search.way
        back = 1 + slots % jnp.minimum(length, max(replay.capacity // (2 * self.actors), 1))
        way = (search.steps - back * self.actors + actor) % replay.capacity
        rehearsed = self.rehearse & lasts & (since >= 0) & (jnp.arange(len(slots)) % 2 == 0)
        return jnp.where(rehearsed, way, slots), rehearsed

    def sgd_step(
        self, learner: LearnerState, batch: Batch, targets: Array
    ) -> tuple[LearnerState, Array, Array]:
        """On one-hot observations it trains a copy of the batch's rows, and puts them back."""
        if not self.has_lazy_rows:
            return super().sgd_step(learner, batch, targets)
        # Samples in one state share a row, and so its gradient. The all-zero state has none.
        states, firsts = batch.obs, first_copies(batch.obs)
        real = states < self.observations.shape[0]
        whole = _rows_and_moments(learner)
        before = [rows.at[:, states].get(mode="fill", fill_value=0) for rows in whole]
        few = eqx.tree_at(_rows_and_moments, learner, before)
        renumbered = batch._replace(obs=jnp.where(real, firsts, len(states)))
        few, loss, value = super().sgd_step(few, renumbered, targets)
        weights, *moments = _rows_and_moments(few)
        speed = self.row_learning_rate / jnp.maximum(self.learning_rate, 1e-30)
        after = before[0] + speed * (weights - before[0]), *moments
        written = [
            rows.at[:, states].set(new[:, firsts], mode="drop")
            for rows, new in zip(whole, after, strict=True)
        ]
        return eqx.tree_at(_rows_and_moments, few, written), loss, value

    def sync(self, learner: LearnerState) -> LearnerState:
        return learner._replace(target=self._lagging(learner.online))

    def _lagging(self, online: Ensemble) -> Ensemble:
        """What the target holds. A row that moves so rarely needs no lag."""
        return _with_rows(online, None) if self.has_lazy_rows else online
