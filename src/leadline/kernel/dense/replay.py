"""Recording transitions, following the scales of what they hold, and joining them into returns."""

import math

import numpy as np

from leadline.kernel.dense.linking import compiled, inlined
from leadline.kernel.dense.network import NEXT, NOW, features_of, present
from leadline.kernel.dense.state import Learner, Replay
from leadline.kernel.vector import spliced

LARGEST_VALUE = 5.0
DEVIATIONS_IN_RANGE = 6


@inlined
def copy(to: np.ndarray, source: np.ndarray) -> None:
    for j in range(len(to)):
        to[j] = source[j]


@inlined
def filled_slots(replay: Replay) -> int:
    return min(replay.added, len(replay.transitions))


@spliced
def allowed_after(replay: Replay, slot: int) -> np.ndarray:
    return replay.next_allowed[min(slot, len(replay.next_allowed) - 1)]


@compiled
def best(values: np.ndarray, allowed: np.ndarray) -> int:
    """The first allowed action of the highest value. A mask that allows none restricts nothing."""
    action, any_allowed = 0, allowed[0]
    for a in range(1, len(values)):
        if allowed[a] == any_allowed:
            action = a if values[a] > values[action] else action
        elif allowed[a]:
            action, any_allowed = a, True
    return action


@inlined
def _follow_observation(learner: Learner, obs: np.ndarray) -> None:
    scales, nets = learner.scales, learner.nets
    scales.count += 1
    features, share = features_of(nets, obs), np.float32(1 / scales.count)
    mean, squares, low, high = scales.mean, scales.squares, scales.low, scales.high
    shift, scale, first = nets.shift, nets.scale, scales.count == 1
    for j in range(len(mean)):
        x, before = features[j], mean[j]
        shift[j] = mean[j] = before + (x - before) * share
        squares[j] += (x - before) * (x - mean[j])
        low[j], high[j] = (x, x) if first else (min(low[j], x), max(high[j], x))
        spread = max(
            math.sqrt(squares[j] * share), (high[j] - low[j]) / np.float32(DEVIATIONS_IN_RANGE)
        )
        scale[j] = spread if spread > 0 else 1


@compiled
def record(learner: Learner, actor: int) -> None:
    """Adds one actor's transition to replay."""
    replay, scales, seen = learner.replay, learner.scales, learner.seen[actor]
    capacity, observations = len(replay.transitions), learner.seen_observations[actor]
    if replay.added >= len(learner.seen):
        earlier = (replay.added - len(learner.seen)) % capacity
        before = replay.transitions[earlier]
        before.joined = not (before.terminated or before.truncated)
        for j in range(observations.shape[1]):
            before.joined &= replay.observations[earlier, NEXT, j] == observations[NOW, j]
    slot = replay.added % capacity
    replay.added += 1
    replay.transitions[slot] = seen
    replay.transitions[slot].joined = False
    for side in range(2):
        copy(replay.observations[slot, side], observations[side])
    copy(allowed_after(replay, slot), learner.seen_allowed[actor])
    if learner.nets.standardised:
        _follow_observation(learner, observations[NOW])
    if scales.of_rewards:
        running = np.float32(np.float32(learner.discount) * scales.running[actor] + seen.reward)
        scales.running[actor] = 0 if seen.terminated or seen.truncated else running
        scales.largest = max(scales.largest, float(abs(running)))
        scales.unit = scales.largest / LARGEST_VALUE if scales.largest > 0 else 1.0


@compiled
def gather(learner: Learner, slots: np.ndarray) -> None:
    """Fills the batch with the n-step transitions that begin at these slots."""
    replay, batch, stride = learner.replay, learner.batch, len(learner.seen)
    transitions, gamma, per_unit = replay.transitions, learner.discount, 1 / learner.scales.unit
    for i in range(len(slots)):
        last = slots[i]
        reward, discount = np.float64(transitions[last].reward), gamma
        for _ in range(1, learner.n_step):
            if not transitions[last].joined:
                break
            last += stride - (len(transitions) if last + stride >= len(transitions) else 0)
            reward, discount = reward + discount * transitions[last].reward, discount * gamma
        batch.last[i], batch.actions[i] = last, transitions[slots[i]].action
        batch.rewards[i], batch.discounts[i] = reward * per_unit, discount
    for i in range(len(slots)):
        present(learner.nets, replay.observations[slots[i], NOW], NOW, i)
        present(learner.nets, replay.observations[batch.last[i], NEXT], NEXT, i)
