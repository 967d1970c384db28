"""Seconds of training until a greedy -165 on Pendulum, checked every 1,000 steps on 100 episodes.

Compiling and checking are left out. `scout-dqn` has the schedule that it takes with no budget.

Usage: python pendulum.py leadline|rltools SEED   Prints the seconds and the steps.
"""

import sys
import time
from collections.abc import Callable

import gymnasium
import numpy as np

WANTED, EPISODES, PERIOD, MOST_STEPS = -165, 100, 1000, 60_000

Trainee = tuple[Callable[[int], object], Callable[[np.ndarray], np.ndarray]]


def leadline(seed: int) -> Trainee:
    import jax

    from leadline.config.requests import Request
    from leadline.config.setups import Builder
    from leadline.engines.jax.simulated import SimulatorTrainer
    from leadline.engines.job import Run

    setup = Builder().build(Request("scout-dqn", "gymnasium:Pendulum-v1", until_return=WANTED))
    trainer = SimulatorTrainer([Run(setup, seed)])
    trainer.begin(None)
    values = jax.jit(lambda learner, obs: setup.agent.q(learner.online, obs))

    def act(obs: np.ndarray) -> np.ndarray:
        chosen = np.argmax(values(trainer._carry.agent.learner, obs), axis=1)
        return setup.env.codec.batch_of_actions(chosen)

    return lambda done: trainer.play(done, done + PERIOD), act


def rltools(seed: int) -> Trainee:
    from rltools import SAC

    def make() -> gymnasium.Env:
        env = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1)
        env.reset(seed=seed)
        return env

    state = SAC(make, enable_evaluation=False, STEP_LIMIT=MOST_STEPS).State(seed)
    return (
        lambda _: [state.step() for _ in range(PERIOD)],
        lambda obs: 2 * np.array([state.action(one) for one in obs]),
    )


def greedy_return(act: Callable[[np.ndarray], np.ndarray]) -> float:
    envs, total = gymnasium.make_vec("Pendulum-v1", EPISODES, "sync"), 0.0
    obs, _ = envs.reset(seed=10_000)
    for _ in range(200):
        obs, rewards, *_ = envs.step(act(obs))
        total += rewards.mean()
    return total


if __name__ == "__main__":
    (train, act), seconds = (
        {"leadline": leadline, "rltools": rltools}[sys.argv[1]](int(sys.argv[2])),
        0,
    )
    for done in range(0, MOST_STEPS, PERIOD):
        started = time.perf_counter()
        train(done)
        seconds += time.perf_counter() - started
        if greedy_return(act) >= WANTED:
            break
    else:
        seconds = np.inf
    print(seconds, done + PERIOD)
