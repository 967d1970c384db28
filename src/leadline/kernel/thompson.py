"""Bayesian DQN's loop. Its network is an ensemble of one, whose head is the posterior's mean."""

from typing import NamedTuple

import numpy as np

from leadline.kernel import posterior as beliefs
from leadline.kernel.learning import below, best_action, evaluate, evaluate_all, update
from leadline.kernel.loop import deal, step
from leadline.kernel.matrix import height
from leadline.kernel.posterior import Posterior, Regression
from leadline.kernel.state import (
    INDEX,
    Learner,
    RandomDraws,
    Record,
    Scratch,
    Settings,
    World,
    aligned_zeros,
)
from leadline.kernel.vector import compiled, inlined


class Notes(NamedTuple):
    """Buffers that carry nothing from one round to the next."""

    states: np.ndarray
    listed: np.ndarray  # [state]: whether it is in `states`. False between uses.
    sums: np.ndarray  # [state, action, (samples, their targets)]. Zero between uses.
    features: np.ndarray
    elimination: np.ndarray


class Bayes(NamedTuple):
    regression: Regression
    belief: Posterior
    notes: Notes


_COUNTERS = np.dtype([("draws", np.int64), ("fits", np.int64)])


def new_bayes(regression: Regression, learner: Learner, features: int, actors: int) -> Bayes:
    _, states, actions = learner.prior.shape
    width = learner.online.head.shape[2] // 3
    belief = Posterior(
        evidence=np.zeros((actions, features + 1, features + 1)),
        roots=aligned_zeros(actions * features, width),
        sampled=aligned_zeros(actors * actions, width),
        target=np.zeros((states, actions), np.float32),
        counters=np.zeros(1, _COUNTERS),
    )
    belief.roots[:, :features] = np.tile(np.eye(features), (actions, 1))
    notes = Notes(
        states=np.zeros(states + 1, INDEX),
        listed=np.zeros(states, bool),
        sums=np.zeros((states, actions, 2)),
        features=np.zeros(features),
        elimination=np.zeros((features, 2 * features + 1)),
    )
    return Bayes(regression, belief, notes)


@inlined
def _act(
    activation: int, learner: Learner, scratch: Scratch, belief: Posterior, world: World
) -> None:
    actors, work, tally = world.actors, scratch.work, world.tally[0]
    for i in range(len(actors)):
        work.states[i] = actors[i].state
    evaluate(learner, activation, work, 0, len(actors))
    for i in range(len(actors)):
        state = actors[i].state
        action, value = beliefs.follow(belief, i, work.second.output, i)
        actors[i].action, greedy = action, best_action(work.values, state)
        if action != greedy:
            tally.exploration += 1
            tally.q_difference += value - work.values[state, greedy]
        tally.q_chosen += work.values[state, action]
        tally.uncertainty += beliefs.variance(belief, action, work.second.output, i)
        tally.sampled_steps += 1


@inlined
def _drawn(learner: Learner, draw: np.uint32) -> Record:
    return learner.replay[below(draw, min(learner.counters[0].added, len(learner.replay)))]


@inlined
def _note(notes: Notes, count: int, state: int) -> int:
    """Lists a state unless it is listed, and returns how many are."""
    notes.states[INDEX(count)] = state
    count += not notes.listed[state]
    notes.listed[state] = True
    return count


@inlined
def _evaluate_listed(
    activation: int, learner: Learner, scratch: Scratch, notes: Notes, start: int, count: int
) -> int:
    """Evaluates as many of the listed states from `start` on as fit in a pass, and unlists them."""
    taken = min(height(scratch.work.first.linear), count - start)
    for i in range(taken):
        state = scratch.work.states[i] = notes.states[INDEX(start + i)]
        notes.listed[state] = False
    evaluate(learner, activation, scratch.work, 0, taken)
    return taken


@compiled
def _aim(
    activation: int, learner: Learner, scratch: Scratch, bayes: Bayes, draws: np.ndarray
) -> None:
    """Brings `learner.target` up to date for the successors of the transitions drawn."""
    _, belief, notes = bayes
    work, end, count = scratch.work, len(notes.listed) - 1, 0
    for i in range(len(draws)):
        successor = _drawn(learner, draws[i]).successor
        if successor != end:
            count = _note(notes, count, successor)
    for start in range(0, count, height(work.first.linear)):
        for i in range(_evaluate_listed(activation, learner, scratch, notes, start, count)):
            action, _value = beliefs.follow(belief, 0, work.second.output, i)
            learner.target[0, work.states[i]] = belief.target[work.states[i], action]


@inlined
def _regress(
    settings: Settings, learner: Learner, scratch: Scratch, bayes: Bayes, draws: np.ndarray
) -> None:
    regression, belief, notes = bayes
    work, evidence, n = scratch.work, belief.evidence, beliefs.feature_count(belief)
    beliefs.forget(evidence, regression.forgetting * beliefs.doubt(regression, belief))
    _aim(settings.activation, learner, scratch, bayes, draws)
    count = 0
    for i in range(len(draws)):
        seen = _drawn(learner, draws[i])
        target = seen.reward + settings.discount * learner.target[0, seen.successor]
        notes.sums[seen.state, seen.action, 0] += 1
        notes.sums[seen.state, seen.action, 1] += target
        evidence[seen.action, n, n] += target * target
        count = _note(notes, count, seen.state)
    for start in range(0, count, height(work.first.linear)):
        for i in range(
            _evaluate_listed(settings.activation, learner, scratch, notes, start, count)
        ):
            for j in range(n):
                notes.features[j] = work.second.output[i, j]
            for a in range(len(evidence)):
                sums = notes.sums[work.states[i], a]
                if sums[0]:
                    beliefs.observe(evidence[a], notes.features, sums[0], sums[1])
                    sums[0] = sums[1] = 0
    for a in range(len(evidence)):
        beliefs.solve(regression, belief, a, learner.online.head, notes.elimination)


@inlined
def _sync(activation: int, learner: Learner, scratch: Scratch, target: np.ndarray) -> None:
    evaluate_all(learner, activation, scratch.work, 0, scratch.all_states)
    for state in range(len(target)):
        for a in range(target.shape[1]):
            target[state, a] = scratch.work.values[state, a]


def train(
    settings: Settings,
    learner: Learner,
    scratch: Scratch,
    world: World,
    first_round: int,
    luck: RandomDraws,
    bayes: Bayes,
) -> int:
    """As `training.train`, with no warm-up."""
    regression, belief, _ = bayes
    actors, counters, batch = len(world.actors), belief.counters[0], len(scratch.batch)
    updates, first_draw, first_fit = 0, counters.draws, counters.fits
    for row in range(len(luck.members)):
        before, after = (first_round + row) * actors, (first_round + row + 1) * actors
        if (after - 1) // regression.sample_period > (before - 1) // regression.sample_period:
            normals = luck.normals[counters.draws - first_draw]
            beliefs.draw(belief, learner.online.head, beliefs.doubt(regression, belief), normals)
            counters.draws += 1
        deal(world, luck, row)
        _act(settings.activation, learner, scratch, belief, world)
        step(world, learner, luck, row, before)
        if after >= settings.first_learning_step:
            if after // regression.posterior_period > before // regression.posterior_period:
                _regress(settings, learner, scratch, bayes, luck.fits[counters.fits - first_fit])
                counters.fits += 1
            for _update in range(
                after // settings.update_period - before // settings.update_period
            ):
                draws = luck.batches[updates]
                _aim(settings.activation, learner, scratch, bayes, draws[:batch])
                update(settings, learner, scratch, draws, world.tally[0])
                updates += 1
            if after // settings.target_period > before // settings.target_period:
                _sync(settings.activation, learner, scratch, belief.target)
        if settings.until_discovery and learner.counters[0].discovery >= 0:
            return row + 1
    return len(luck.members)
