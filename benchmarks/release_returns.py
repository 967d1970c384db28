"""Whether each agent's returns over 20 seeds agree with another release's.

Usage: python benchmarks/release_returns.py STORE OTHER_STORE

Run it with each release's Python and a store of its own. The second run compares the two.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import leadline

_FEATURES = np.random.default_rng(0).normal(size=(1500, 4))
_TABLE = pd.DataFrame(_FEATURES, columns=list("abcd")).assign(label=_FEATURES[:, :3].argmax(axis=1))
_FEW = {"agent.ensemble_size": 4}
CASES = {
    "dqn": {"env": "gymnasium:CartPole-v1", "steps": 25_000},
    "scout-dqn": {"env": "cartpole", "steps": 25_000},
    "bayesian-dqn": {"env": "cartpole", "steps": 25_000},
    "bootstrapped-dqn": {"env": "cartpole", "steps": 20_000, "settings": _FEW},
    "prior-dqn": {"env": "cartpole", "steps": 20_000, "settings": _FEW},
    "hyper-agent": {"env": "deep-sea", "episodes": 300, "settings": {"env.size": 10}},
    "neural-linear": {"env": _TABLE, "steps": 1500, "settings": {"env.label": "label"}},
}

if __name__ == "__main__":
    store, other = map(Path, sys.argv[1:])
    for agent, case in CASES.items():
        done = leadline.run(agent, **case, seeds=20, out=store / agent, workers=1, progress=False)
        if (other / agent).exists():
            for measure in ("score", "final_return"):
                ours, theirs = done.table()[measure], leadline.load(other / agent)[measure]
                p = stats.ttest_ind(ours, theirs, equal_var=False).pvalue
                sides = (f"{x.mean():.4g} ± {x.sem():.2g}" for x in (ours, theirs))
                print(f"{agent}, {measure}: {' against '.join(sides)}, p = {p:.2f}", flush=True)
