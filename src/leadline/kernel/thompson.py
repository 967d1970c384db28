"""Bayesian DQN's part in the loop. It is an ensemble of one, whose head is the posterior's mean."""

from typing import NamedTuple

import numpy as np

from leadline.kernel import posterior as posteriors
from leadline.kernel.learning import below, best_action, evaluate, evaluate_all
from leadline.kernel.matrix import height
from leadline.kernel.posterior import Posterior, Regression
from leadline.kernel.state import INDEX, Learner, Record, Run, Scratch, aligned_zeros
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
def act(run: Run, posterior: Posterior, sums: Record) -> None:
    actors, work = run.env.actors, run.scratch.work
    for i in range(len(actors)):
        work.states[i] = actors[i].state
    evaluate(run.learner, run.settings.activation, work, 0, len(actors))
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
def update_targets(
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
def regress(run: Run, bayes: Bayes, draws: np.ndarray) -> None:
    (settings, learner, scratch, _), (regression, posterior, buffers) = run, bayes
    work, evidence, n = scratch.work, posterior.evidence, posteriors.feature_count(posterior)
    posteriors.forget(
        evidence, regression.forgetting * posteriors.settling_factor(regression, posterior)
    )
    activation = settings.activation
    update_targets(activation, learner, scratch, bayes, draws)
    count = 0
    for i in range(len(draws)):
        seen = _sampled(learner, draws[i])
        target = seen.reward + settings.discount * learner.target[0, seen.successor]
        buffers.sums[seen.state, seen.action, 0] += 1
        buffers.sums[seen.state, seen.action, 1] += target
        evidence[seen.action, n, n] += target * target
        count = _list_state(buffers, count, seen.state)
    for start in range(0, count, height(work.first.linear)):
        for i in range(_evaluate_listed(activation, learner, scratch, buffers, start, count)):
            for j in range(n):
                buffers.features[j] = work.second.output[i, j]
            for a in range(len(evidence)):
                sums = buffers.sums[work.states[i], a]
                if sums[0]:
                    posteriors.observe(evidence[a], buffers.features, sums[0], sums[1])
                    sums[0] = sums[1] = 0
    for a in range(len(evidence)):
        posteriors.solve(regression, posterior, a, learner.online.head, buffers.elimination)
    posterior.counters[0].fits += 1


@inlined
def sync(activation: int, learner: Learner, scratch: Scratch, target: np.ndarray) -> None:
    evaluate_all(learner, activation, scratch.work, 0, scratch.all_states)
    for state in range(len(target)):
        for a in range(target.shape[1]):
            target[state, a] = scratch.work.values[state, a]


@inlined
def resample(run: Run, bayes: Bayes, normals: np.ndarray) -> None:
    regression, posterior, _ = bayes
    spread = posteriors.settling_factor(regression, posterior)
    posteriors.draw(posterior, run.learner.online.head, spread, normals)
    posterior.counters[0].draws += 1
