"""Tables of runs and their curves, simulated with known answers."""

import itertools
import zlib

import numpy as np
import pandas as pd
from scipy import special

from leadline.records.columns import OUTCOME, REQUEST

DEFAULTS = {
    "agent": "prior-dqn",
    "env": "deep-sea",
    "seed": 0,
    "engine": "kernel",
    "episodes": 50_000,
    "steps": None,
    "until_discovery": False,
    "checksum": "",
    "behaviour": 1,
    "preset": "",
    "data": "",
    "hardness_setting": "env.size",
    "status": "finished",
    "discovered": False,
    "env_steps": 500_000,
    "episodes_done": 50_000,
    "member_updates": 1000,
    "seconds": 1.0,
    "versions": "leadline 0.1.0, cpu",
}
NULLABLE = ["episodes", "steps", "discovery_step", "discovery_episode", "env_steps"]


def table(rows):
    """A table of runs from dictionaries that give only what a test cares about."""
    runs = pd.DataFrame([DEFAULTS | row for row in rows])
    runs = runs.reindex(columns=list(dict.fromkeys([*REQUEST, *OUTCOME, *runs.columns])))
    identity = ["agent", "env", "engine", "episodes", "steps", "until_discovery", "checksum"]
    identity += [name for name in runs if "." in name or name in ("behaviour", "caveat")]
    runs["config_id"] = runs.groupby(identity, dropna=False, sort=False).ngroup().astype(str)
    runs["run_id"] = runs["config_id"] + "-" + runs["seed"].astype(str)
    types = dict.fromkeys(NULLABLE, "Int64") | {"score": float, "final_return": float}
    return runs.astype(types | {"discovered": bool})


def scaling_rows(psi, sizes=(2, 4, 10), depths=(4, 8, 12, 16), seeds=32, rng=0, **shared):
    """Runs that obey the law exactly, with a planted `psi`."""
    rng = np.random.default_rng(rng)
    rows = []
    for members, depth, seed in itertools.product(sizes, depths, range(seeds)):
        found = bool((rng.random(members) < psi**depth).any())
        episode = int(min(50_000, 1 + rng.exponential(30 * depth**2))) if found else None
        rows.append(
            {
                "agent.ensemble_size": members,
                "env.size": depth,
                "seed": seed,
                "discovered": found,
                "discovery_episode": episode,
                "discovery_step": episode and episode * depth,
                "env_steps": 50_000 * depth,
                "score": 0.9 * found + rng.normal(0, 0.01),
                "final_return": 0.99 * found,
                "mean_q_diversity": 0.05 if found else 0.01,
            }
            | shared
        )
    return rows


TASKS = [
    {"env": "deep-sea", "env.size": 10, "steps": 1_000_000, "agent.batch_size": 32},
    {"env": "deep-sea", "env.size": 20, "steps": 1_000_000, "agent.batch_size": 32},
    {"env": "cartpole", "hardness_setting": "", "steps": 500_000, "agent.batch_size": 128},
]


def tuning_rows(seeds=5):
    """Two agents tuned on three tasks, of which only the second gains from forgetting."""
    rng = np.random.default_rng(0)
    designs = [
        {"agent": "bayesian-dqn", "agent.forgetting": forgetting, "agent.noise_std": noise}
        for forgetting, noise in [(0.01, 0.8), (0.5, 0.8), (0.9, 0.8), (0.01, 0.4), (0.01, 1.6)]
    ] + [
        {"agent": "dqn", "agent.epsilon_start": start, "agent.epsilon_end": end}
        for start, end in itertools.product((0.5, 1.0), (0.01, 0.25))
    ]
    rows = []
    for task, design, seed in itertools.product(TASKS, designs, range(seeds)):
        daring = design.get("agent.forgetting", design.get("agent.epsilon_end"))
        quality = daring if task.get("env.size") == 20 else 1 - daring
        score = (quality + rng.normal(0, 0.05)) * (400 if task["env"] == "cartpole" else 1)
        found = task["env"] == "deep-sea" and quality > 0.4
        step = int(rng.integers(10_000, 400_000)) if found else None
        outcome = {
            "seed": seed,
            "episodes": None,
            "engine": "jax",
            "env_steps": task["steps"],
            "score": score,
            "final_return": score * 1.1,
            "discovered": found,
            "discovery_step": step,
            "discovery_episode": step and step // task["env.size"],
            "exploration_steps": task["steps"] * (0.05 + 0.4 * daring) * rng.uniform(0.8, 1.2),
        }
        if design["agent"] == "bayesian-dqn":
            outcome["mean_uncertainty"] = 0.01 * np.exp(5 * daring + rng.normal(0, 0.3))
        rows.append(task | design | outcome)
    return rows


def curves_of(runs):
    """A curve source in which every run has its own step grid."""
    by_id = runs.set_index("run_id")

    def curves_for(run_id):
        run = by_id.loc[run_id]
        rng = np.random.default_rng(zlib.crc32(run_id.encode()))
        time = np.linspace(0, 1, 61 + run["seed"] % 5)[1:]
        noise = 1 + rng.normal(0, 0.05, time.size)
        curves = {
            "step": time * run["env_steps"],
            "return": run["final_return"] * (1 - np.exp(-8 * time)) * noise,
            "q_replay": run["final_return"] * time * noise,
        }
        if pd.notna(run.get("mean_q_diversity")):
            curves["q_diversity"] = (run["mean_q_diversity"] + np.exp(-9 * time)) * noise
        if pd.notna(run.get("exploration_steps")):
            curves["exploration"] = run["exploration_steps"] / run["env_steps"] * noise
        if pd.notna(run.get("mean_uncertainty")):
            curves["uncertainty"] = run["mean_uncertainty"] * noise
            curves["q_difference"] = np.sqrt(run["mean_uncertainty"]) * noise
        if run["env"] == "deep-sea":
            size = int(run["env.size"])
            visits = np.tril(np.ones((size, size))) * 1e4 * 0.4 ** np.arange(size)
            curves["coverage"] = np.floor(visits).ravel()
        return curves

    return lambda run_ids: {run_id: curves_for(run_id) for run_id in run_ids}


# The parameters ψ, c, g, n₀ and w of a law with a ceiling.
CAPPED = (0.9, 0.06, 2.7, 26, 1.5)


def refined_chance(n, members, psi, c=1, g=1, n0=np.inf, w=1):
    """The refined law as it is written, which is the best-of-K law at its defaults."""
    return (1 - (1 - psi**n) ** (c * members**g)) / (1 + np.exp((n - n0) / w))


def law_counts(truth, sizes=(2, 4, 6, 10, 20), depths=range(4, 36, 4), runs=32, rng=0):
    """Counts drawn from the refined law, with the parameters `truth`."""
    members, n = np.array(list(itertools.product(sizes, depths))).T
    found = np.random.default_rng(rng).binomial(runs, refined_chance(n, members, *truth))
    return pd.DataFrame(
        {"ensemble_size": members, "hardness": n, "discoveries": found, "runs": runs}
    )


# With this, eight cells' total has the 1.46 times greater error that real shared seeds gave it.
REAL_CORRELATION = 0.32


def seeded_outcomes(
    truth, sizes=(2, 4, 6, 10, 20), depths=range(4, 36, 4), seeds=32, correlation=0, rng=0
):
    """Each cell's members and hardness, and whether each seed discovered in it.

    A run discovers if its luck falls below the law's chance. A seed's luck in any two cells is
    normal with that `correlation`.
    """
    rng, (members, n) = np.random.default_rng(rng), np.array([*itertools.product(sizes, depths)]).T
    common, own = rng.normal(size=seeds), rng.normal(size=(len(n), seeds))
    luck = correlation**0.5 * common + (1 - correlation) ** 0.5 * own
    return members, n, special.ndtr(luck) < refined_chance(n, members, *truth)[:, None]


def seeded_runs(truth, **design):
    """`seeded_outcomes` as a table of runs."""
    return table(
        {"agent.ensemble_size": members, "env.size": n, "seed": seed, "discovered": found}
        for members, n, outcomes in zip(*seeded_outcomes(truth, **design), strict=True)
        for seed, found in enumerate(outcomes)
    )


def counts_of(*rows):
    return pd.DataFrame(rows, columns=["ensemble_size", "hardness", "discoveries", "runs"])
