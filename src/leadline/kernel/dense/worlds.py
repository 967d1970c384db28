"""The environments that the dense kernel steps by itself. Tests hold each to its JAX twin."""

import math

import numpy as np

from leadline.kernel.dense.linking import compiled, inlined
from leadline.kernel.dense.network import NEXT, NOW
from leadline.kernel.dense.replay import copy
from leadline.kernel.dense.rng import below, normal, uniform
from leadline.kernel.dense.state import Learner
from leadline.kernel.state import Record
from leadline.kernel.struct import Struct

FINITE, BANDIT, CARTPOLE, SWINGUP, BSUITE_SWINGUP = range(5)
CART = np.dtype(
    [(name, np.float64) for name in ("x", "velocity", "angle", "spin", "steps", "tenths")]
)


class World(Struct):
    """The learner sees only the transitions that come out of it."""

    kind: int
    hardness: int
    start: int
    slip: float
    successor: np.ndarray  # [state, action], like the next four.
    slipped: np.ndarray
    reward: np.ndarray
    noise: np.ndarray
    success: np.ndarray
    metrics: np.ndarray  # [state, action, metric]
    carts: np.ndarray  # [actor], like the next.
    earned: np.ndarray
    visits: np.ndarray  # [state]
    rng: np.ndarray
    budget_rounds: int  # Or 0, if the budget is in episodes of unknown length.
    budget_episodes: int
    until_discovery: bool
    episodes: int
    discovery: np.ndarray  # Its step and episode, or zeros.
    totals: np.ndarray  # Returns, successes, then each metric.


@inlined
def _accelerations(cart: Record, force: float) -> tuple[float, float]:
    """Of the cart and of the pole. See `envs.jax.cartpole.rates`."""
    sin, cos = math.sin(cart.angle), math.cos(cart.angle)
    push = (force + 0.05 * cart.spin**2 * sin) / 1.1
    angular = (9.8 * sin - push * cos) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    return push - 0.05 * angular * cos / 1.1, angular


@compiled
def _tick(cart: Record, force: float, seconds: float, by_new_velocities: bool) -> None:
    linear, angular = _accelerations(cart, force)
    ahead = seconds * by_new_velocities
    cart.x += seconds * (cart.velocity + ahead * linear)
    cart.angle += seconds * (cart.spin + ahead * angular)
    cart.velocity += seconds * linear
    cart.spin += seconds * angular


@compiled
def _observe(world: World, cart: Record, obs: np.ndarray) -> None:
    if world.kind == CARTPOLE:
        obs[0], obs[1], obs[2], obs[3] = cart.x, cart.velocity, cart.angle, cart.spin
        return
    obs[0], obs[2], obs[3] = cart.x / 3, math.sin(cart.angle), math.cos(cart.angle)
    if world.kind == SWINGUP:
        obs[1], obs[4] = cart.velocity / 2, cart.spin / 4
    else:
        obs[1], obs[4], obs[5] = cart.velocity / 3, cart.spin, cart.steps / 1000
        obs[6] = 1 if abs(cart.x) < 1 - world.hardness / 20 else -1
        obs[7] = 1 if abs(cart.spin) < 1 else -1


@compiled
def reset(world: World, learner: Learner, actor: int) -> None:
    cart, rng, obs = world.carts[actor], world.rng, learner.obs[actor]
    learner.first[actor], world.earned[actor] = True, 0
    if world.kind <= BANDIT:
        obs[0] = world.start if world.kind == FINITE else below(rng, len(world.reward))
        return
    cart.x, cart.velocity = 0.1 * uniform(rng) - 0.05, 0.1 * uniform(rng) - 0.05
    cart.angle, cart.spin = 0.1 * uniform(rng) - 0.05, 0.1 * uniform(rng) - 0.05
    cart.angle += math.pi * (world.kind != CARTPOLE)
    cart.steps = cart.tenths = 0
    _observe(world, cart, obs)


@inlined
def _push(world: World, cart: Record, action: int) -> tuple[float, bool, bool, bool]:
    """The reward, and whether the step terminated, was truncated and was a success."""
    cart.steps += 1
    if world.kind == CARTPOLE:
        _tick(cart, 20.0 * action - 10, 0.02, False)
        fell = abs(cart.x) > 2.4 or abs(cart.angle) > math.radians(12)
        return 1.0, fell, cart.steps >= 500, cart.steps >= 500
    if world.kind == SWINGUP:
        for _ in range(2):
            _tick(cart, 4.0 * (action - 1) - cart.velocity, 0.025, True)
        risen = (1 + math.cos(cart.angle)) / 2 >= world.hardness / 20
        return (
            risen - 0.1 / 200 * abs(action - 1),
            risen or abs(cart.x) > 3,
            cart.steps >= 200,
            risen,
        )
    _tick(cart, 10.0 * (action - 1), 0.01, False)
    level = world.hardness / 20
    upright = math.cos(cart.angle) > level and abs(cart.spin) < 1 and abs(cart.x) < 1 - level
    over, tenths = abs(cart.x) > 3 or cart.steps > 1000, 10 * upright - abs(action - 1)
    cart.tenths += tenths
    return tenths / 10, over, False, over and cart.tenths > 1000


@inlined
def step(world: World, learner: Learner, before: int) -> None:
    """Takes the learner's `actions`, and fills its `seen` and its next `obs`."""
    episodes = world.episodes
    for actor in range(len(learner.obs)):
        seen, pair, action = (
            learner.seen[actor],
            learner.seen_observations[actor],
            learner.actions[actor],
        )
        copy(pair[NOW], learner.obs[actor])
        if world.kind <= BANDIT:
            state, truncated = int(pair[NOW, 0]), False
            reward, success = 1.0 * world.reward[state, action], world.success[state, action]
            successor = state if world.kind == BANDIT else world.successor[state, action]
            if world.slip > 0:
                successor = (
                    world.slipped[state, action] if uniform(world.rng) < world.slip else successor
                )
                reward += world.noise[state, action] * normal(world.rng)
            pair[NEXT, 0], terminated = (
                successor,
                world.kind == BANDIT or successor == len(world.reward),
            )
            world.visits[state] += before >= 0
            for metric in range(world.metrics.shape[2]):
                world.totals[2 + metric] += world.metrics[state, action, metric]
        else:
            reward, terminated, truncated, success = _push(world, world.carts[actor], action)
            _observe(world, world.carts[actor], pair[NEXT])
        seen.action, seen.reward, seen.terminated, seen.truncated = (
            action,
            reward,
            terminated,
            truncated,
        )
        world.earned[actor] += seen.reward
        world.totals[1] += success
        if success and before >= 0 and world.discovery[0] == 0:
            world.discovery[0], world.discovery[1] = before + actor + 1, episodes + actor + 1
        learner.first[actor] = False
        copy(learner.obs[actor], pair[NEXT])
        if terminated or truncated:
            world.totals[0] += world.earned[actor]
            world.episodes += before >= 0
            reset(world, learner, actor)
