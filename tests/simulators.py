"""Python environments whose right answers are known, and in which a fault shows."""

import ctypes
import os
import random
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class OneStep(gymnasium.Env):
    observation_space = action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def reward(self, action):
        return 1.0

    def step(self, action):
        return 0, self.reward(action), True, False, {}


RESETS = []


class Warming(OneStep):
    """Pays 1 after `cold` resets, which it counts in an instance, a class and a module."""

    class_resets = 0

    def __init__(self, cold=1000, sleep=0.0, log=""):
        self.cold, self.sleep, self.log, self.resets = cold, sleep, log, 0

    def reset(self, *, seed=None, options=None):
        if self.log and seed is not None:
            with Path(self.log).open("a") as file:
                print("seeded", file=file)
        self.resets += 1
        type(self).class_resets += 1
        RESETS.append(None)
        return super().reset(seed=seed)

    def reward(self, action):
        time.sleep(self.sleep)
        assert self.resets == self.class_resets == len(RESETS)
        return float(self.resets > self.cold)


class Lottery(OneStep):
    """Draws its rewards from somewhere other than a seeded `np_random`."""

    def __init__(self, source):
        self.source, self.rng = source, random.Random() if source == "own" else None

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def reward(self, action):
        sources = {"numpy": np.random, "python": random, "np_random": self.np_random}
        return sources.get(self.source, self.rng).random()


UNSEEDED, SEEDED = np.random.default_rng(), np.random.default_rng(0)


class Long(OneStep):
    """Pays 1 a step, and ends itself."""

    def __init__(self, length=1500):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, 1.0, self.steps == self.length, False, {}


class InPlace(gymnasium.Env):
    """Counts to 3 in one array."""

    observation_space, action_space = Box(0, 3, (1,)), Discrete(2)

    def __init__(self):
        self.count = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, 0.0, False, self.count[0] == 3, {}


class Quotes(gymnasium.Env):
    """Pays for saying whether the bid or the ask is the higher. Both lie near `level`."""

    action_space = Discrete(2)

    def __init__(self, keys=("bid", "ask"), level=0.0):
        self.observation_space = Dict([(key, Box(-np.inf, np.inf, (1,))) for key in keys])
        self.level = level

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(2))
        prices = np.float32([self.level + 1 - self.answer]), np.float32([self.level + self.answer])
        self.quotes = dict(zip(("bid", "ask"), prices, strict=True))
        return self.quotes, {}

    def step(self, action):
        return self.quotes, float(action == self.answer), True, False, {}


class Faulty(OneStep):
    def __init__(self, fault, marker=""):
        self.fault, self.marker = fault, marker

    def reward(self, action):
        if self.marker:
            Path(self.marker).write_text(str(os.getpid()))
        if self.fault == "exit":
            sys.exit()
        while self.fault == "wait" and Path(self.marker).exists():
            time.sleep(0.05)
        if self.fault == "native":
            ctypes.PyDLL(None).sleep(600)  # This holds the interpreter's lock.
        return 1.0


class Hidden(OneStep):
    """Gives masks under a key that its code does not spell out."""

    def step(self, action):
        return 0, 0.0, False, False, {"ksam_noitca"[::-1]: [0, 1]}
