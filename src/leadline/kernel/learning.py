"""What the learner does: evaluate a member, take a gradient step, and sync the targets."""

import numpy as np

from leadline.kernel import adam
from leadline.kernel.network import backward, forward, member_of
from leadline.kernel.state import INDEX, Learner, Scratch, Settings
from leadline.kernel.vector import LANES, compiled, inlined, load, store, zeros_like


@inlined
def below(draw: np.uint32, limit: int) -> np.uint64:
    """Turns 32 random bits into an integer from 0 up to `limit`."""
    return np.uint64(draw) * np.uint64(limit) >> np.uint64(32)


@inlined
def enlist(scratch: Scratch, sample: int, state: np.uint32, count: int) -> int:
    """Gives a sample its state's row in the next pass. Returns the new number of rows."""
    known = scratch.row_of[state]
    # Whether a state is new is a coin flip, so this is written to need no branch.
    new = known == 0
    row = INDEX(known + new * (count + 1))
    scratch.work.states[INDEX(count)] = state
    scratch.row_of[state] = row
    scratch.rows[sample] = row - 1
    return count + new


@inlined
def _settle(learner: Learner, k: int, states: np.ndarray, stale: np.ndarray) -> None:
    """Brings member k's first-layer rows for these states up to date."""
    now, first, touched = (
        learner.counters[0]["updates"],
        learner.online.first[k],
        learner.touched[k],
    )
    count = 0
    for state in states:
        stale[INDEX(count)] = state
        count += touched[state] < now
    width = first.shape[1] // 3
    for state in stale[:count]:
        adam.settle_row(first, state, width, learner.gaps[INDEX(now - touched[state])])
        touched[state] = now


@compiled
def evaluate(learner: Learner, activation: int, scratch: Scratch, k: int, count: int) -> None:
    """Member k's values at the enlisted states, into `scratch.work.values`."""
    for i in range(count):
        scratch.row_of[scratch.work.states[i]] = 0
    _settle(learner, k, scratch.work.states[:count], scratch.stale)
    forward(member_of(learner.online, k), learner.prior[k], activation, scratch.work, count)


@inlined
def _update_member(
    settings: Settings,
    learner: Learner,
    scratch: Scratch,
    k: int,
    draws: np.ndarray,
    rates: adam.Rates,
) -> tuple[np.float32, np.float32]:
    """Returns the batch's summed squared errors and summed values."""
    replay, work, errors = learner.replay, scratch.work, scratch.errors
    size = min(learner.counters[0]["added"], len(replay))
    batch, target, discount = scratch.batch, learner.target[k], np.float32(settings.discount)
    # Reading replay in a loop of its own lets the cache misses overlap.
    for sample in range(len(batch)):
        seen, drawn = replay[below(draws[sample], size)], batch[sample]
        drawn["state"], drawn["action"] = seen["state"], seen["action"]
        drawn["target"] = seen["reward"] + discount * target[seen["successor"]]
    count = 0
    for sample in range(len(batch)):
        count = enlist(scratch, sample, batch[sample]["state"], count)
    evaluate(learner, settings.activation, scratch, k, count)

    # The gradient is linear in the errors, so samples that share a state share a backward pass.
    for j in range(0, count * errors.shape[1], LANES):
        store(errors, 0, j, zeros_like(load(errors, 0, j)))
    scale = np.float32(2 / (settings.batch_size * len(learner.target)))
    squares = values = np.float32(0)
    for sample in range(len(batch)):
        row, action = scratch.rows[sample], batch[sample]["action"]
        value = work.values[row, action]
        error = value - batch[sample]["target"]
        errors[row, action] += scale * error
        squares += error * error
        values += value

    network, gradient = member_of(learner.online, k), scratch.gradient
    backward(network, work, count, errors, gradient, scratch.flipped)
    for i in range(count):
        adam.step_row(network.first, work.states[i], work.first.linear, i, rates)
        learner.touched[k, work.states[i]] += 1
    adam.step_row(network.first, len(network.first) - 1, gradient.first, 0, rates)
    for row in range(len(network.second)):
        adam.step_row(network.second, row, gradient.second, row, rates)
    for row in range(len(network.head)):
        adam.step_row(network.head, row, gradient.head, row, rates)
    return squares, values


@compiled
def settle_all(learner: Learner, scratch: Scratch) -> None:
    for k in range(len(learner.touched)):
        _settle(learner, k, scratch.all_states, scratch.stale)
    learner.counters[0]["settled"] = learner.counters[0]["updates"]


@inlined
def update(
    settings: Settings, learner: Learner, scratch: Scratch, draws: np.ndarray, tally: np.void
) -> None:
    """One gradient step of every member, each on the batch that its share of `draws` picks."""
    counters, members, batch = learner.counters[0], len(learner.target), settings.batch_size
    rates = adam.rates_at(counters["updates"] + 1, settings.learning_rate, settings.weight_decay)
    for k in range(members):
        squares, values = _update_member(settings, learner, scratch, k, draws[k * batch :], rates)
        tally["loss"] += squares / (members * batch)
        tally["q_replay"] += values / (members * batch)
    counters["updates"] += 1
    longest = counters["updates"] - counters["settled"]
    adam.extend_gaps(learner.gaps, longest, rates)
    if longest >= adam.longest_gap(counters["updates"]):
        settle_all(learner, scratch)


@inlined
def evaluate_from(learner: Learner, activation: int, scratch: Scratch, k: int, first: int) -> int:
    """Evaluates as many consecutive states as fit in one pass, and returns how many."""
    count = min(len(scratch.rows), learner.target.shape[1] - first)
    for i in range(count):
        scratch.work.states[i] = first + i
    forward(member_of(learner.online, k), learner.prior[k], activation, scratch.work, count)
    return count


@inlined
def best_action(values: np.ndarray, row: int) -> int:
    best = 0
    for a in range(1, values.shape[1]):
        best = a if values[row, a] > values[row, best] else best
    return best


@inlined
def sync(learner: Learner, activation: int, scratch: Scratch) -> None:
    settle_all(learner, scratch)
    members, states = learner.target.shape
    values = scratch.work.values
    for k in range(members):
        for first in range(0, states, len(scratch.rows)):
            for i in range(evaluate_from(learner, activation, scratch, k, first)):
                learner.target[k, first + i] = values[i, best_action(values, i)]
        learner.target[k, states - 1] = 0
