"""Short seeded runs that pin what settings compute. It uses only the public interface.

Usage: python tests/golden/cases.py [CASE...]

That records the cases which are new, or whose entry in `BEHAVIOUR` was raised, and no others.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import leadline

RECORDED = Path(__file__).with_name("runs.json")
AGENTS = ["dqn", "bootstrapped-dqn", "prior-dqn", "bayesian-dqn", "hyper-agent"]

# Replay wraps around, and every period comes up several times. The runs end long before rounding,
# which differs between CPUs, is likely to flip a choice between two actions.
_SHORT = {
    "agent.hidden_sizes": "24,24",
    "agent.learning_rate": 3e-3,
    "agent.weight_decay": 0.01,
    "agent.batch_size": 8,
    "agent.replay_capacity": 100,
    "agent.learning_starts": 20,
    "agent.update_period": 4,
    "agent.target_period": 30,
}
_OWN = {
    "bootstrapped-dqn": {"agent.ensemble_size": 2, "agent.mask_probability": 0.7},
    "prior-dqn": {"agent.ensemble_size": 2},
    "bayesian-dqn": {
        "agent.posterior_period": 40,
        "agent.posterior_batch": 50,
        "agent.sample_period": 7,
        "agent.settling": 0.01,
    },
    "hyper-agent": {"agent.reward_noise": 0.1},
}
_SEA = {"env.size": 4, "env.stochastic": True, "agent.actors": 2}
_OPTIONS = {
    "agent.double_q": True,
    "agent.shared_trunk": True,
    "agent.shared_batch": True,
    "agent.freeze_episodes": True,
    "agent.mask_probability": 0.7,
    "agent.reward_noise": 0.3,
}
_ROWS = pd.DataFrame({"x": np.sin(np.arange(60)), "label": np.arange(60) % 3})


def _short(agent, env, engine, settings, preset=None):
    settings = _SHORT | _OWN.get(agent, {}) | settings
    if agent == "dqn" and preset is None:
        settings = leadline.describe("plain")["values"]["elsewhere"] | settings
    if agent == "scout-dqn" or preset:  # Its target moves at every step.
        del settings["agent.target_period"]
    request = {"agent": agent, "env": env, "engine": engine, "settings": settings, "steps": 200}
    return request | {"preset": preset}


def _preset(name):
    settings = {"env.size": 5, "agent.ensemble_size": 3, "agent.replay_capacity": 480}
    return {"agent": "prior-dqn", "env": "deep-sea", "preset": name, "settings": settings}


CASES = {
    **{f"{a}/kernel": _short(a, "deep-sea", "kernel", _SEA) for a in AGENTS[:4]},
    **{f"{a}/jax": _short(a, "deep-sea", "jax", _SEA) for a in AGENTS},
    **{f"{a}/simulator": _short(a, "gymnasium:CartPole-v1", "jax", {}) for a in AGENTS},
    "scout-dqn/cartpole": _short("scout-dqn", "cartpole", "jax", {}),
    "scaling-study/kernel": _preset("scaling-study") | {"episodes": 300},
}
# Options and environments that the cases above leave out.
MORE_CASES = {
    "scaling-paper/kernel": _preset("scaling-paper") | {"episodes": 300},
    "bsuite/kernel": _preset("bsuite") | {"episodes": 40},
    "ensemble options": _short("prior-dqn", "cartpole", "jax", _OPTIONS),
    "double dqn": _short("dqn", "cartpole-swingup", "jax", {"agent.double_q": True}),
    "table": _short("prior-dqn", _ROWS, "jax", {"env.label": "label"}),
    "neural-linear": {"agent": "neural-linear", "env": _ROWS, "steps": 20}
    | {"settings": {"env.label": "label", "agent.replay_capacity": 16}},
    "gymnax": _short("dqn", "gymnax:Breakout-MinAtar", "jax", {}),
    "bsuite": _short("dqn", "bsuite:catch/0", "jax", {}),
    **{f"{a}/cartpole": _short(a, "cartpole", "jax", {}) for a in AGENTS[2:4]},
    "dqn/steady": _short("dqn", "gymnasium:Taxi-v4", "jax", {}, ""),
    "dqn/tuned": _short("dqn", "gymnasium:CartPole-v1", "jax", {}, "tuned"),
    "scout-dqn/jax": _short("scout-dqn", "bsuite-swingup", "jax", {}),
    "scout-dqn/masked": _short("scout-dqn", "gymnasium:Taxi-v4", "jax", {}),
}


def play(case, out):
    """The run's behaviour version, and its counts and mean diagnostics."""
    results = leadline.run(**(CASES | MORE_CASES)[case], out=out, workers=1, progress=False)
    run = results.table().iloc[0]
    names = ["env_steps", "episodes_done", "member_updates", "score"]
    names += [name for name in run.index if name.startswith(("mean_", "final_"))]
    numbers = {name: float(run[name]) for name in names if pd.notna(run[name])}
    return {"behaviour": int(run["behaviour"]), "run_id": run["run_id"], "numbers": numbers}


if __name__ == "__main__":
    recorded = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    for case in sys.argv[1:] or CASES | MORE_CASES:
        with tempfile.TemporaryDirectory() as store:
            run = play(case, store)
        if run["behaviour"] > recorded.get(case, {}).get("behaviour", 0):
            recorded[case] = run
            RECORDED.write_text(json.dumps(recorded, indent=1) + "\n")
            print(f"Recorded {case}.")
