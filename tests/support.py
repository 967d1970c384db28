"""Short ways to build, train and compare runs."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from leadline.cli import main
from leadline.config.requests import Request
from leadline.config.setups import Builder
from leadline.engines.dispatch import work
from leadline.engines.job import Run
from leadline.store.folder import Store

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "leadline"]

# The scaling study on a DeepSea so small that a run takes milliseconds.
TINY = {"env.size": 5, "agent.ensemble_size": 3, "agent.replay_capacity": 480}


def slow_except(cases, *quick):
    """Parameters, of which only `make test-full` runs those that are not named."""
    return [x if x in quick else pytest.param(x, marks=pytest.mark.slow) for x in cases]


def setup_for(agent, env, preset=None, settings=None, **budget):
    """`dqn` is the plain one, which compiles soonest and fits the kernel, unless `preset` is ""."""
    preset = "plain" if (agent, preset) == ("dqn", None) else preset
    return Builder().build(Request(agent, env, preset, settings or {}, **budget))


def train(setup, seeds=(0,), seconds=1e9, keep_agent=False):
    """Each run's last update, from jobs of so many seconds in this process."""
    runs, ended = [Run(setup, seed, keep_agent) for seed in seeds], {}
    while runs:
        pairs = list(zip(runs, work(runs, seconds).updates, strict=True))
        ended |= {run.seed: update for run, update in pairs if update.outcome}
        runs = [dataclasses.replace(run, saved=u.saved) for run, u in pairs if not u.outcome]
    return [ended[seed] for seed in seeds]


def outcomes(setup, seeds=(0,), seconds=1e9):
    return [update.outcome for update in train(setup, seeds, seconds)]


def assert_same_outcome(a, b):
    np.testing.assert_equal(vars(a) | {"seconds": 0}, vars(b) | {"seconds": 0})


def assert_same_store(a, b):
    a, b = Store(a), Store(b)
    pd.testing.assert_frame_equal(
        a.table().drop(columns="seconds"), b.table().drop(columns="seconds"), check_exact=True
    )
    ids = list(a.table()["run_id"])
    np.testing.assert_equal(a.curves(ids), b.curves(ids))


def command_line(arguments):
    """The target of a process that is to act as the `leadline` command."""
    sys.argv[1:] = arguments
    main()


def leadline_command(*arguments, cwd=None):
    words = [*COMMAND, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, cwd=cwd, timeout=600, check=False)
