"""Each agent's choice of actions, and the diagnostics of those choices."""

import numpy as np

from leadline.kernel.dense import novelty as novelties, thompson
from leadline.kernel.dense.learning import evaluate
from leadline.kernel.dense.linking import inlined
from leadline.kernel.dense.network import NOW, ONLINE, add_head, clear, present
from leadline.kernel.dense.replay import LARGEST_VALUE, best
from leadline.kernel.dense.rng import below, uniform
from leadline.kernel.dense.state import BAYESIAN, ENSEMBLE, SCOUT, Learner

LEAST_APPETITE, MOST_APPETITE, REDRAW_CHANCE = 0.03, 10.0, 1 / 2000


@inlined
def value_all(learner: Learner, observations: np.ndarray, count: int, column: int) -> None:
    for i in range(count):
        present(learner.nets, observations[i], NOW, i)
    for member in range(learner.members):
        evaluate(learner, member, column, NOW, count, learner.values[member])


@inlined
def _random_action(rng: np.ndarray, allowed: np.ndarray) -> int:
    count = 0
    for a in range(len(allowed)):
        count += allowed[a]
    remaining = below(rng, count)
    for a in range(len(allowed)):
        remaining -= allowed[a]
        if remaining < 0:
            return a
    return 0


@inlined
def _add_novelty(learner: Learner, actor: int, progress: float, followed: np.ndarray) -> None:
    """Adds each action's novelty, times the appetite. See `ScoutDQN.act`."""
    novelty = learner.novelty
    if learner.first[actor] or uniform(learner.rng) < REDRAW_CHANCE:
        learner.hypotheses[actor] = uniform(learner.rng)
    state, known = novelties.state_of(novelty, learner.obs[actor], False), learner.members == 1
    for a in range(len(followed) * novelty.novelty_table):
        known |= novelty.tries[state, a] > 0
    zeal, haste = (10, 2 if novelty.paid else 1) if known else (1, 1)
    weight = novelty.appetite * zeal * (1 if novelty.paid else novelty.search_boost)
    weight *= LEAST_APPETITE * (MOST_APPETITE / LEAST_APPETITE) ** learner.hypotheses[actor]
    weight *= max(1 - haste * progress / novelty.exploration_fraction, 0.0) ** 2
    for a in range(len(followed)):
        novel = (
            1 - novelty.explored[state, a] if known else learner.values[1, actor, a] / LARGEST_VALUE
        )
        learner.uncertainties[actor, a] = novel
        followed[a] += weight * LARGEST_VALUE * novel


@inlined
def act(learner: Learner, before: int, progress: float) -> None:
    """Sets `actions` from `obs`, `first` and `allowed`. `before` counts the steps so far."""
    actors, sums, values, kind = len(learner.obs), learner.sums[0], learner.values, learner.kind
    period = learner.regression.sample_period
    if kind == BAYESIAN and (before + actors - 1) // period > (before - 1) // period:
        thompson.draw(learner)
    value_all(learner, learner.obs, actors, ONLINE)
    annealed = min(max(progress / learner.epsilon_fraction, 0.0), 1.0)
    epsilon = learner.epsilon_start + annealed * (learner.epsilon_end - learner.epsilon_start)
    averaged = learner.members if kind == ENSEMBLE else 1
    for actor in range(actors):
        allowed, mean, followed = (
            learner.allowed[actor],
            learner.batch.values[actor],
            learner.batch.selector[actor],
        )
        if kind == ENSEMBLE and learner.first[actor] and before >= 0:
            learner.hypotheses[actor] = below(learner.rng, learner.members)
        member = int(learner.hypotheses[actor]) if kind == ENSEMBLE else 0
        for a in range(len(mean)):
            mean[a], followed[a] = 0, values[member, actor, a]
            for k in range(averaged):
                mean[a] += values[k, actor, a] / averaged
        if kind == BAYESIAN:
            clear(learner.batch.selector, actor + 1)
            head = thompson.sampled_head(learner.nets, actor)
            add_head(learner.nets, head, actor + 1, learner.batch.selector)
        if kind == SCOUT:
            _add_novelty(learner, actor, progress, followed)
        action, greedy = best(followed, allowed), best(mean, allowed)
        if epsilon > 0 and uniform(learner.rng) < epsilon:
            action = _random_action(learner.rng, allowed)
            sums.random_action += 1
        learner.actions[actor], unit = action, learner.scales.unit
        if action != greedy:
            sums.exploration += 1
            sums.q_difference += unit * (
                (mean if kind == SCOUT else followed)[action] - mean[greedy]
            )
        sums.q_chosen += unit * mean[action]
        sums.decisions += 1
        if kind == SCOUT:
            sums.novelty += learner.uncertainties[actor, action]
        if kind == BAYESIAN:
            sums.uncertainty += unit**2 * thompson.variance(learner, actor, action)
        for k in range(averaged):
            sums.uncertainty += (unit * (values[k, actor, action] - mean[action])) ** 2 / averaged
