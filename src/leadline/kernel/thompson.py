"""Bayesian DQN's loop. Its network is an ensemble of one, whose head is the posterior's mean."""

from typing import NamedTuple

import numpy as np

from leadline.kernel import posterior as posteriors
from leadline.kernel.chunks import close
from leadline.kernel.learning import below, best_action, evaluate, evaluate_all, update
from leadline.kernel.loop import next_batches, show_contexts, step
from leadline.kernel.matrix import height
from leadline.kernel.posterior import Posterior, Regression
from leadline.kernel.state import (
    INDEX,
    Chunks,
    EnvState,
    Learner,
    RandomDraws,
    Record,
    Scratch,
    Settings,
    aligned_zeros,
)
from leadline.kernel.vector import compiled, inlined


class Buffers(NamedTuple):
    """Buffers that carry nothing from one round to the next."""

    states: np.ndarray
    listed: np.ndarray  # [state]: whether it is in `states`. False between uses.
    sums: np.ndarray  # [state, action, (samples, their targets)]. Zero between uses.
    features: np.ndarray
    elimination: np.ndarray


class Bayes(NamedTuple):
    regression: Regression
    posterior: Posterior
    buffers: Buffers


_COUNTERS = np.dtype([("draws", np.int64), ("fits", np.int64)])


def new_bayes(regression: Regression, learner: Learner, features: int, actors: int) -> Bayes:
    _, states, actions = learner.prior.shape
    width = learner.online.head.shape[2] // 3
    posterior = Posterior(
        evidence=np.zeros((actions, features + 1, features + 1)),
        roots=aligned_zeros(actions * features, width),
        sampled=aligned_zeros(actors * actions, width),
        target=np.zeros((states, actions), np.float32),
        counters=np.zeros(1, _COUNTERS),
    )
    posterior.roots[:, :features] = np.tile(np.eye(features), (actions, 1))
    buffers = Buffers(
        states=np.zeros(states + 1, INDEX),
        listed=np.zeros(states, bool),
        sums=np.zeros((states, actions, 2)),
        features=np.zeros(features),
        elimination=np.zeros((features, 2 * features + 1)),
    )
    return Bayes(regression, posterior, buffers)


@inlined
def _act(
    activation: int,
    learner: Learner,
    scratch: Scratch,
    posterior: Posterior,
    env: EnvState,
    sums: Record,
) -> None:
    actors, work = env.actors, scratch.work
    for i in range(len(actors)):
        work.states[i] = actors[i].state
    evaluate(learner, activation, work, 0, len(actors))
    for i in range(len(actors)):
        state = actors[i].state
        action, value = posteriors.follow(posterior, i, work.second.output, i)
        actors[i].action, greedy = action, best_action(work.values, state)
        if action != greedy:
            sums.exploration += 1
            sums.q_difference += value - work.values[state, greedy]
        sums.q_chosen += work.values[state, action]
        sums.uncertainty += posteriors.variance(posterior, action, work.second.output, i)
        sums.sampled_steps += 1


@inlined
def _sampled(learner: Learner, draw: np.uint32) -> Record:
    return learner.replay[below(draw, min(learner.counters[0].added, len(learner.replay)))]


@inlined
def _list_state(buffers: Buffers, count: int, state: int) -> int:
    """Lists a state unless it is listed, and returns how many are."""
    buffers.states[INDEX(count)] = state
    count += not buffers.listed[state]
    buffers.listed[state] = True
    return count


@inlined
def _evaluate_listed(
    activation: int, learner: Learner, scratch: Scratch, buffers: Buffers, start: int, count: int
) -> int:
    """Evaluates as many of the listed states from `start` on as fit in a pass, and unlists them."""
    taken = min(height(scratch.work.first.linear), count - start)
    for i in range(taken):
        state = scratch.work.states[i] = buffers.states[INDEX(start + i)]
        buffers.listed[state] = False
    evaluate(learner, activation, scratch.work, 0, taken)
    return taken


@compiled
def _update_targets(
    activation: int, learner: Learner, scratch: Scratch, bayes: Bayes, draws: np.ndarray
) -> None:
    """Brings `learner.target` up to date for the successors of the transitions drawn."""
    _, posterior, buffers = bayes
    work, end, count = scratch.work, len(buffers.listed) - 1, 0
    for i in range(len(draws)):
        successor = _sampled(learner, draws[i]).successor
        if successor != end:
            count = _list_state(buffers, count, successor)
    for start in range(0, count, height(work.first.linear)):
        for i in range(_evaluate_listed(activation, learner, scratch, buffers, start, count)):
            action, _value = posteriors.follow(posterior, 0, work.second.output, i)
            learner.target[0, work.states[i]] = posterior.target[work.states[i], action]


@inlined
def _regress(
    settings: Settings, learner: Learner, scratch: Scratch, bayes: Bayes, draws: np.ndarray
) -> None:
    regression, posterior, buffers = bayes
    work, evidence, n = scratch.work, posterior.evidence, posteriors.feature_count(posterior)
    posteriors.forget(
        evidence, regression.forgetting * posteriors.settling_factor(regression, posterior)
    )
    _update_targets(settings.activation, learner, scratch, bayes, draws)
    count = 0
    for i in range(len(draws)):
        seen = _sampled(learner, draws[i])
        target = seen.reward + settings.discount * learner.target[0, seen.successor]
        buffers.sums[seen.state, seen.action, 0] += 1
        buffers.sums[seen.state, seen.action, 1] += target
        evidence[seen.action, n, n] += target * target
        count = _list_state(buffers, count, seen.state)
    for start in range(0, count, height(work.first.linear)):
        for i in range(
            _evaluate_listed(settings.activation, learner, scratch, buffers, start, count)
        ):
            for j in range(n):
                buffers.features[j] = work.second.output[i, j]
            for a in range(len(evidence)):
                sums = buffers.sums[work.states[i], a]
                if sums[0]:
                    posteriors.observe(evidence[a], buffers.features, sums[0], sums[1])
                    sums[0] = sums[1] = 0
    for a in range(len(evidence)):
        posteriors.solve(regression, posterior, a, learner.online.head, buffers.elimination)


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
    env: EnvState,
    first_round: int,
    drawn: RandomDraws,
    chunks: Chunks,
    bayes: Bayes,
) -> int:
    """As `loop.train`, with no warm-up."""
    regression, posterior, _ = bayes
    actors, counters, batch = len(env.actors), posterior.counters[0], len(scratch.batch)
    updates, index, first_draw, first_fit = 0, 0, counters.draws, counters.fits
    for row in range(len(drawn.members)):
        now, sums = first_round + row, chunks.sums[index]
        before, after = now * actors, (now + 1) * actors
        if (after - 1) // regression.sample_period > (before - 1) // regression.sample_period:
            normals = drawn.normals[counters.draws - first_draw]
            posteriors.draw(
                posterior,
                learner.online.head,
                posteriors.settling_factor(regression, posterior),
                normals,
            )
            counters.draws += 1
        show_contexts(env, drawn, row)
        _act(settings.activation, learner, scratch, posterior, env, sums)
        step(env, learner, drawn, row, before, sums)
        if after >= settings.first_learning_step:
            if after // regression.posterior_period > before // regression.posterior_period:
                _regress(settings, learner, scratch, bayes, drawn.fits[counters.fits - first_fit])
                counters.fits += 1
            for _update in range(
                after // settings.update_period - before // settings.update_period
            ):
                draws = drawn.batches[next_batches(drawn, updates)]
                _update_targets(settings.activation, learner, scratch, bayes, draws[:batch])
                update(settings, learner, scratch, draws, sums)
                updates += 1
            if after // settings.target_period > before // settings.target_period:
                _sync(settings.activation, learner, scratch, posterior.target)
        found = settings.until_discovery and learner.counters[0].discovery >= 0
        if found or now + 1 == chunks.rows[index].stop:
            finite = close(settings.activation, learner, scratch, env, chunks, index, now + 1)
            index += 1
            if found or not finite:
                break
    return index
