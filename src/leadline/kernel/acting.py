"""Choosing actions, and measuring how far they depart from the greedy ones."""

import numpy as np

from leadline.kernel.learning import best_action, evaluate, evaluate_all
from leadline.kernel.state import INDEX, Learner, Record, Scratch
from leadline.kernel.vector import inlined


@inlined
def freeze(activation: int, learner: Learner, scratch: Scratch, k: int, policy: np.ndarray) -> None:
    """Writes down member k's greedy action at every state."""
    evaluate_all(learner, activation, scratch.work, k, scratch.all_states)
    for state in range(len(policy)):
        policy[state] = best_action(scratch.work.values, state)


@inlined
def act(
    activation: int, learner: Learner, scratch: Scratch, actors: np.ndarray, everyone: bool
) -> None:
    """Sets each actor's action. With `everyone`, also gathers every member's values."""
    work, askers, last = scratch.work, scratch.askers, scratch.last_seen
    for k in range(len(learner.target)):
        asking = 0
        for i in range(len(actors)):
            askers[INDEX(asking)] = i
            asking += everyone | (actors[i].member == k)
        if asking == 0:
            continue
        for i in askers[:asking]:
            last[actors[i].state] = i
        count = 0
        for i in askers[:asking]:
            work.states[INDEX(count)] = actors[i].state
            count += last[actors[i].state] == i
        evaluate(learner, activation, work, k, count)
        for i in askers[:asking]:
            if actors[i].member == k:
                actors[i].action = best_action(work.values, actors[i].state)
            if everyone:
                for a in range(scratch.member_values.shape[2]):
                    scratch.member_values[k, i, a] = work.values[actors[i].state, a]


@inlined
def add_decision_stats(member_values: np.ndarray, actors: np.ndarray, sums: Record) -> None:
    """Adds up how each action departs from the greedy one under the ensemble's mean."""
    members, _, actions = member_values.shape
    for i in range(len(actors)):
        action, greedy, best, chosen = actors[i].action, 0, -np.inf, 0.0
        for a in range(actions):
            mean = 0.0
            for k in range(members):
                mean += member_values[k, i, a]
            mean /= members
            if mean > best:
                greedy, best = a, mean
            if a == action:
                chosen = mean
        squares = 0.0
        for k in range(members):
            squares += (member_values[k, i, action] - chosen) ** 2
        sums.uncertainty += squares / members
        if action != greedy:
            sums.exploration += 1
            sums.q_difference += member_values[actors[i].member, i, action] - best
        sums.q_chosen += chosen
        sums.sampled_steps += 1
