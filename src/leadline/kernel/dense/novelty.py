"""`scout-dqn`'s counts, and its table of novelty. `parts.novelty` explains them."""

import math
from typing import Any

import numpy as np

from leadline.kernel.dense.linking import compiled, inlined
from leadline.kernel.dense.network import BLOCK, NEXT, NOW, Networks, features_of
from leadline.kernel.dense.replay import LARGEST_VALUE, allowed_after, filled_slots
from leadline.kernel.dense.state import Learner, Novelty
from leadline.kernel.matrix import load, store
from leadline.kernel.vector import filled

SURVEYED, CELL_WIDTH, MEAN_BONUS = 2048, 1.0, 0.3
_MULTIPLIER = 0x9E3779B1


@inlined
def _mixed(digest: Any, word: Any) -> Any:
    product = ((digest ^ word) & 0xFFFFFFFF) * np.uint32(_MULTIPLIER) & 0xFFFFFFFF
    return product ^ (product >> 15)


@compiled
def state_of(novelty: Novelty, obs: np.ndarray, insert: bool) -> int:
    """The observation's row of the table. The last row stands for all that have none."""
    tags = novelty.tags
    if not len(tags):
        return int(obs[0])
    low = high = 0
    for j in range(len(obs)):
        word = _mixed(
            _mixed(j + 1, 0), np.int64(np.float32(obs[j] + np.float32(0)).view(np.uint32))
        )
        low, high = low + _mixed(word, 1), high + _mixed(_mixed(word, 2), 3)
    bucket, tag = (low & 0xFFFFFFFF) % len(tags), high & 0xFFFFFFFF | 1
    for way in range(tags.shape[1]):
        if insert and tags[bucket, way] == 0:
            tags[bucket, way] = tag
        if tags[bucket, way] == tag:
            return bucket * tags.shape[1] + way
    return len(novelty.tries) - 1


@compiled
def back_up(learner: Learner, slot: int) -> None:
    """One step of Q-learning on the table, with a step size of 1."""
    novelty, seen = learner.novelty, learner.replay.transitions[slot]
    state, successor = novelty.states[slot, NOW], novelty.states[slot, NEXT]
    if state < len(novelty.tries) - 1:
        spent, gamma = 1 - 1 / (1 + novelty.tries[state, seen.action]), learner.discount
        later, allowed = spent if seen.terminated else 1.0, allowed_after(learner.replay, slot)
        for a in range(len(allowed) * (not seen.terminated)):
            later = min(later, novelty.explored[successor, a]) if allowed[a] else later
        novelty.explored[state, seen.action] = (1 - gamma) * spent + gamma * later


@compiled
def _project(nets: Networks, novelty: Novelty, obs: np.ndarray) -> None:
    projection, centre, features = novelty.projection, novelty.centre, features_of(nets, obs)
    summed = filled(load(projection, 0, 0), 0.0)
    for j in range(len(features)):
        if not len(nets.offsets):
            summed += (features[j] - centre[j]) * load(projection, j, 0)
        elif nets.offsets[j] + features[j] < len(centre):
            summed += load(projection, nets.offsets[j] + int(features[j]), 0)
    store(nets.spare, 0, 0, summed)


@compiled
def _count_cells(learner: Learner, slot: int) -> None:
    novelty, replay = learner.novelty, learner.replay
    _project(learner.nets, novelty, replay.observations[slot, NOW])
    (tables, cells), projected, offset = novelty.counts.shape, learner.nets.spare, novelty.offset
    each = BLOCK // tables
    for table in range(tables):
        digest = _mixed(replay.transitions[slot].action + 1, 0)
        for p in range(table * each, (table + 1) * each):
            digest = _mixed(digest, math.floor(min(max(projected[0, p] + offset[p], -1e6), 1e6)))
        cell = novelty.cells[slot, table] = digest & (cells - 1)
        novelty.counts[table, cell] += 1


@inlined
def _follow_search(novelty: Novelty, seen: np.ndarray) -> None:
    """See `parts.appetite.Search`."""
    for one in seen:
        novelty.free |= one.reward >= 0 and not one.terminated
    for actor, one in enumerate(seen):
        novelty.earned[actor] += one.reward
        if one.terminated or one.truncated:
            novelty.paid |= novelty.earned[actor] > 0 or (one.terminated and not novelty.free)
            novelty.earned[actor] = 0


@compiled
def record(learner: Learner) -> None:
    """Counts the round that replay has just been given."""
    novelty, replay, actors = learner.novelty, learner.replay, len(learner.seen)
    capacity = len(replay.transitions)
    _follow_search(novelty, learner.seen)
    for age in range(actors - 1, -1, -1):
        slot = (replay.added - 1 - age) % capacity
        for side in range(2):
            novelty.states[slot, side] = state_of(novelty, replay.observations[slot, side], True)
        seen = replay.transitions[slot]
        if novelty.states[slot, NOW] < len(novelty.tries) - 1:
            novelty.tries[novelty.states[slot, NOW], seen.action] += 1
        if learner.members > 1:
            _count_cells(learner, slot)
        back_up(learner, slot)
        for _ in range(
            age + actors, filled_slots(replay) * (seen.terminated or seen.truncated), actors
        ):
            slot = (slot - actors) % capacity
            if not replay.transitions[slot].joined:
                break
            back_up(learner, slot)


@inlined
def _weigh_features(learner: Learner, surveyed: int) -> None:
    """Sets the projections' weights from each feature's spread, and how far it moves in a step."""
    novelty, nets, replay = learner.novelty, learner.nets, learner.replay
    size, coded = filled_slots(replay), len(nets.offsets) > 0
    for j in range(len(novelty.directions)):
        weight = 1.0
        if not coded:
            spread = moved = 0.0
            novelty.centre[j] = nets.shift[j]
            for i in range(surveyed):
                pair = replay.observations[i * (size // surveyed)]
                now, later = features_of(nets, pair[NOW])[j], features_of(nets, pair[NEXT])[j]
                spread += (now - nets.shift[j]) ** 2 + (later - nets.shift[j]) ** 2
                moved += (later - now) ** 2
            weight = (max(1 - moved / spread, 0.01) if spread > 0 else 1.0) / nets.scale[j]
        for p in range(BLOCK):
            novelty.projection[j, p] = weight * novelty.directions[j, p]


@compiled
def rebuild(learner: Learner) -> None:
    """Fits the cells to the observations in replay, and counts all of those again."""
    novelty, replay, moments = learner.novelty, learner.replay, learner.novelty.moments
    size, projected = filled_slots(replay), learner.nets.spare
    surveyed = min(size, SURVEYED)
    _weigh_features(learner, surveyed)
    for p in range(BLOCK):
        moments[0, p] = moments[1, p] = 0
    for i in range(surveyed):
        _project(learner.nets, novelty, replay.observations[i * (size // surveyed), NOW])
        for p in range(BLOCK):
            departure = projected[0, p] - moments[0, p]
            moments[0, p] += departure / (i + 1)
            moments[1, p] += departure * (projected[0, p] - moments[0, p])
    for p in range(BLOCK):
        width = CELL_WIDTH * math.sqrt(moments[1, p] / surveyed) if moments[1, p] > 0 else 1.0
        novelty.offset[p] = novelty.phases[p] - moments[0, p] / width
        for j in range(len(novelty.directions)):
            novelty.projection[j, p] /= width
    for table in range(len(novelty.counts)):
        for cell in range(novelty.counts.shape[1]):
            novelty.counts[table, cell] = 0
    for slot in range(size):
        _count_cells(learner, slot)
    novelty.next_rebuild *= 2


@inlined
def set_bonuses(novelty: Novelty, slots: np.ndarray, bonuses: np.ndarray) -> None:
    """The reward for novelty at each slot, on the scale of the values."""
    counts, cells, total = novelty.counts, novelty.cells, 0.0
    for i in range(len(slots)):
        summed = 0
        for table in range(len(counts)):
            summed += counts[table, cells[slots[i], table]]
        bonuses[i] = 1 / math.sqrt(1 + summed / len(counts))
        total += bonuses[i]
    for i in range(len(slots)):
        bonuses[i] *= MEAN_BONUS * LARGEST_VALUE * len(slots) / total
