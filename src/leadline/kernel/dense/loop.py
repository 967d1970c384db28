"""Rounds: the dense kernel's one entry point, for a caller that steps the environment or not."""

from leadline.kernel.dense import learning, novelty, thompson, worlds
from leadline.kernel.dense.acting import act, value_all
from leadline.kernel.dense.linking import inlined
from leadline.kernel.dense.network import NEXT
from leadline.kernel.dense.replay import copy, filled_slots, record
from leadline.kernel.dense.rng import below
from leadline.kernel.dense.state import BAYESIAN, SCOUT, Learner
from leadline.kernel.dense.worlds import World

ACT, OBSERVE, PLAY, RESET, VALUE, REDRAW = range(6)


@inlined
def _observe(learner: Learner, before: int, progress: float) -> None:
    """Records `seen`, and does the learning that is due."""
    replay, after, start = learner.replay, before + len(learner.seen), learner.first_learning_step
    for actor in range(len(learner.seen)):
        record(learner, actor)
    if learner.kind == SCOUT:
        novelty.record(learner)
        if learner.members > 1 and learner.novelty.next_rebuild <= filled_slots(replay):
            novelty.rebuild(learner)
    if before == 0 or before < start <= after:
        for i in range(len(learner.probes)):
            copy(
                learner.probes[i],
                replay.observations[below(learner.rng, filled_slots(replay)), NEXT],
            )
    if after < start:
        return
    period = learner.regression.posterior_period
    if learner.kind == BAYESIAN and after // period > before // period:
        learning.update_posterior(learner)
    for _ in range(after // learner.update_period - before // learner.update_period):
        learning.update(learner, progress)
    if (
        learner.target_rate == 0
        and after // learner.target_period > before // learner.target_period
    ):
        learning.sync(learner, 1.0)


def enter(
    learner: Learner, world: World, command: int, now: int, count: int, progress: float
) -> int:
    """Does a command at the round `now`.

    `PLAY` plays up to `count` rounds in the world, and returns how many. `VALUE` takes `count`
    observations from `asked`, and `now` is then the column of the weights to use.
    """
    actors = len(learner.obs)
    if command == VALUE:
        value_all(learner, learner.asked, count, now)
        for i in range(count * (learner.kind == BAYESIAN)):
            for a in range(learner.nets.actions):
                learner.uncertainties[i, a] = thompson.variance(learner, i, a)
        return 0
    if command == REDRAW:
        thompson.draw(learner)
        return 0
    if command == RESET:
        for actor in range(actors):
            worlds.reset(world, learner, actor)
        return 0
    for index in range(now, now + count):
        if command == PLAY:
            timed = world.budget_rounds > 0
            progress = (
                index / world.budget_rounds if timed else world.episodes / world.budget_episodes
            )
            if progress >= 1 or (world.until_discovery and world.discovery[0] > 0):
                return index - now
        if command != OBSERVE:
            act(learner, index * actors, max(progress, 0.0))
        if command == PLAY:
            worlds.step(world, learner, index * actors)
        if command != ACT:
            _observe(learner, index * actors, progress)
    return count
