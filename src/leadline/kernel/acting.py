"""Choosing actions, and judging how far they depart from the greedy ones."""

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
    """Sets each actor's action. With `everyone`, also gathers every member's opinion of it."""
    work, followers, last = scratch.work, scratch.followers, scratch.last_seen
    for k in range(len(learner.target)):
        asking = 0
        for i in range(len(actors)):
            followers[INDEX(asking)] = i
            asking += everyone | (actors[i].member == k)
        if asking == 0:
            continue
        for i in followers[:asking]:
            last[actors[i].state] = i
        count = 0
        for i in followers[:asking]:
            work.states[INDEX(count)] = actors[i].state
            count += last[actors[i].state] == i
        evaluate(learner, activation, work, k, count)
        for i in followers[:asking]:
            if actors[i].member == k:
                actors[i].action = best_action(work.values, actors[i].state)
            if everyone:
                for a in range(scratch.opinions.shape[2]):
                    scratch.opinions[k, i, a] = work.values[actors[i].state, a]


@inlined
def judge(opinions: np.ndarray, actors: np.ndarray, tally: Record) -> None:
    """Adds up how each action departs from the greedy one under the ensemble's mean."""
    members, _, actions = opinions.shape
    for i in range(len(actors)):
        action, greedy, best, chosen = actors[i].action, 0, -np.inf, 0.0
        for a in range(actions):
            mean = 0.0
            for k in range(members):
                mean += opinions[k, i, a]
            mean /= members
            if mean > best:
                greedy, best = a, mean
            if a == action:
                chosen = mean
        squares = 0.0
        for k in range(members):
            squares += (opinions[k, i, action] - chosen) ** 2
        tally.uncertainty += squares / members
        if action != greedy:
            tally.exploration += 1
            tally.q_difference += opinions[actors[i].member, i, action] - best
        tally.q_chosen += chosen
        tally.sampled_steps += 1
