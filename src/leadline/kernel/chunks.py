"""Summing up each chunk of rounds, so that one call can play many points of a run's curves."""

import math

import numpy as np

from leadline.kernel.learning import evaluate_all, settle_all
from leadline.kernel.state import Chunks, EnvState, Learner, Scratch
from leadline.kernel.vector import compiled, inlined


@compiled
def tabulate(
    activation: int, learner: Learner, scratch: Scratch, states: np.ndarray, out: np.ndarray
) -> None:
    """Settles every row, and fills `out[member, state, action]` with the online values."""
    settle_all(learner.online, learner.touched, learner.gaps, learner.counters[0])
    for k in range(len(out)):
        evaluate_all(learner, activation, scratch.work, k, states)
        for i in range(len(states)):
            for a in range(out.shape[2]):
                out[k, i, a] = scratch.work.values[states[i], a]


@compiled
def spread(values: np.ndarray, shares: np.ndarray) -> float:
    """The standard deviation over members, averaged over actions and by each state's share."""
    members, states, actions = values.shape
    total = 0.0
    for i in range(states):
        for a in range(actions):
            mean = squares = 0.0
            for k in range(members):
                mean += values[k, i, a]
            for k in range(members):
                squares += (values[k, i, a] - mean / members) ** 2
            total += shares[i] * np.sqrt(squares / members)
    return total / actions


@compiled
def _count_events(
    visits: np.ndarray, events: np.ndarray, total: np.ndarray, out: np.ndarray
) -> None:
    """Empties a chunk's `visits` into the run's `total`."""
    for state in range(visits.shape[0]):
        for a in range(visits.shape[1]):
            count = visits[state, a]
            if count > 0:
                for event in range(len(events)):
                    out[event] += events[event, state, a] * count
                total[state, a] += count
                visits[state, a] = 0


@inlined
def close(
    activation: int,
    learner: Learner,
    scratch: Scratch,
    env: EnvState,
    chunks: Chunks,
    index: int,
    now: int,
) -> bool:
    """Ends a chunk just before round `now`. Returns whether the run's numbers are still finite."""
    chunk, counters, sums = chunks.rows[index], learner.counters[0], chunks.sums[index]
    if chunk.diagnosed and now == chunk.stop:
        tabulate(activation, learner, scratch, chunks.probes, chunks.values)
        chunk.diversity = spread(chunks.values, chunks.shares)
    chunk.reached, chunk.episodes, chunk.updates = now, counters.episodes, counters.updates
    _count_events(env.visits, chunks.events, chunks.visits, chunks.counts[index])
    vital = sums["return"], sums.loss, sums.q_chosen, chunk.diversity
    for number in vital:  # noqa: SIM110 (Numba has no generators without its runtime)
        if not math.isfinite(number):
            return False
    return True
