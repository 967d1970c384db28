"""The kernel's loop: act, step, record, learn."""

import numpy as np

from leadline.kernel.learning import below, best_action, enlist, evaluate, sync, update
from leadline.kernel.state import INDEX, Learner, Scratch, Settings, World
from leadline.kernel.vector import inlined

# Judging an action takes every member's values, so it is done in one round out of 32. Multiples
# of the golden ratio pick those rounds evenly from every position in an episode, and a
# random phase gives every round the same chance.
_GOLDEN, _SAMPLED = 0x9E3779B9, 2**32 // 32


@inlined
def _act(
    activation: int, learner: Learner, scratch: Scratch, actors: np.ndarray, everyone: bool
) -> None:
    """Sets each actor's action. With `everyone`, also gathers every member's opinion of it."""
    for k in range(len(learner.target)):
        count = 0
        for i in range(len(actors)):
            if everyone or actors[i]["member"] == k:
                count = enlist(scratch, i, actors[i]["state"], count)
        if count == 0:
            continue
        evaluate(learner, activation, scratch, k, count)
        values = scratch.work.values
        for i in range(len(actors)):
            if actors[i]["member"] == k:
                actors[i]["action"] = best_action(values, scratch.rows[i])
            if everyone:
                for a in range(values.shape[1]):
                    scratch.opinions[k, i, a] = values[scratch.rows[i], a]


@inlined
def _judge(opinions: np.ndarray, actors: np.ndarray, tally: np.void) -> None:
    """Adds up how each action departs from the greedy one under the ensemble's mean."""
    members, _, actions = opinions.shape
    for i in range(len(actors)):
        action, greedy, best, chosen = actors[i]["action"], 0, -np.inf, 0.0
        for a in range(actions):
            mean = 0.0
            for k in range(members):
                mean += opinions[k, i, a] / members
            if mean > best:
                greedy, best = a, mean
            if a == action:
                chosen = mean
        for k in range(members):
            tally["uncertainty"] += (opinions[k, i, action] - chosen) ** 2 / members
        if action != greedy:
            tally["exploration"] += 1
            tally["q_difference"] += opinions[actors[i]["member"], i, action] - best
        tally["q_chosen"] += chosen
        tally["sampled_steps"] += 1


@inlined
def _step(world: World, learner: Learner, before: int) -> None:
    """Moves every actor, and records its transition."""
    counters, end = learner.counters[0], len(world.successor)
    episodes_before = counters["episodes"]
    slot = counters["added"] % len(learner.replay)
    for i in range(len(world.actors)):
        actor, seen = world.actors[i], learner.replay[slot]
        slot = slot + 1 if slot + 1 < len(learner.replay) else 0
        state, action = actor["state"], actor["action"]
        seen["state"], seen["action"] = state, action
        seen["reward"] = world.reward[state, action]
        seen["successor"] = world.successor[state, action]
        actor["earned"] += seen["reward"]
        actor["state"] = seen["successor"]
        if before >= 0:
            world.visits[state, action] += 1
            if world.success[state, action] and counters["discovery"] < 0:
                counters["discovery"] = before + i + 1
                counters["discovery_episode"] = episodes_before + i + 1
        if seen["successor"] == end:
            if before >= 0:
                world.tally[0]["return"] += actor["earned"]
                counters["episodes"] += 1
            actor["state"], actor["earned"] = world.start, 0
    counters["added"] += len(world.actors)


@inlined
def train(
    settings: Settings,
    learner: Learner,
    world: World,
    scratch: Scratch,
    first_round: int,
    member_draws: np.ndarray,
    batch_draws: np.ndarray,
) -> int:
    """Plays one round per row of `member_draws`, or up to a discovery. Returns how many it played.

    Each gradient step uses up one row of `batch_draws`. Rounds before 0 are the warm-up.
    """
    actors, tally, updates = world.actors, world.tally[0], 0
    for played in range(len(member_draws)):
        now = first_round + played
        before, after = now * len(actors), (now + 1) * len(actors)
        for i in range(len(actors)):
            if now >= 0 and actors[i]["state"] == world.start:
                actors[i]["member"] = INDEX(below(member_draws[played, i], len(learner.target)))
        judged = now >= 0 and (now * _GOLDEN + settings.phase) % 2**32 < _SAMPLED
        _act(settings.activation, learner, scratch, actors, judged)
        if judged:
            _judge(scratch.opinions, actors, tally)
        _step(world, learner, before)

        if after >= settings.first_learning_step:
            for _ in range(after // settings.update_period - before // settings.update_period):
                update(settings, learner, scratch, batch_draws[updates], tally)
                updates += 1
            if after // settings.target_period > before // settings.target_period:
                sync(learner, settings.activation, scratch)
        if settings.until_discovery and learner.counters[0]["discovery"] >= 0:
            return played + 1
    return len(member_draws)
