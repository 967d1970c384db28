"""Every agent's defaults on four tasks, and an ablation of the two deep explorers.

With a store and MNIST's folder, it first trains the runs and condenses them into
experiments/results. It then prints the table of docs/choosing-an-agent.md, and draws its figure.

Usage: python experiments/compare_agents.py [MNIST_FOLDER STORE]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import leadline
from leadline.analysis.stats.bands import Curves, curve_band
from leadline.analysis.stats.intervals import mean_interval
from leadline.reports import style

RESULTS = Path(__file__).parent / "results"
FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "agents.png"
AGENTS = ["hyper-agent", "prior-dqn", "bootstrapped-dqn", "bayesian-dqn", "dqn"]
SEEDS, POINTS = 5, 20
SEA, EPISODES = {"name": "deep-sea", "size": 30}, 3000
# Each task's environment and steps.
TASKS = {
    "DeepSea 30": (SEA, 30 * EPISODES),
    "Swing-up": ({"name": "cartpole-swingup", "hardness": 16}, 40_000),
    "CartPole": ({"name": "cartpole"}, 30_000),
    "MNIST": ({"name": "mnist"}, 10_000),
}
ABLATIONS = {
    "hyper-agent": {
        "Defaults": {},
        "Uniform replay": {"recency": 1},
        "A quarter of the updates": {"update_period": 4, "target_period": 8},
        "Rows learn at the shared rate": {"row_learning_rate": 1e-3},
        "No optimism over indices": {"index_samples": 1},
        "No prior": {"prior_scale": 0},
    },
    "prior-dqn": {
        "Defaults": {},
        "Target synced a tenth as often": {"target_period": 1000},
        "Two members": {"ensemble_size": 2},
        "Prior scaled for all n² inputs": {"prior_fan_in": "all"},
        "No prior": {"prior_scale": 0},
    },
}
COLOURS = style.AGENT_COLOURS


def write(table: pd.DataFrame, name: str) -> None:
    table.to_csv(RESULTS / f"agents-{name}.csv", index=False, float_format="%.5g")


def train_defaults(digits: str, store: str) -> None:
    runs, bands = [], []
    for task, (env, steps) in TASKS.items():
        place = env | ({"path": digits} if task == "MNIST" else {})
        parts = [{"agent": AGENTS[:-1]}, {"agent": "dqn", "preset": "plain"}]
        study = {"part": parts, "env": place, "steps": steps, "seeds": SEEDS}
        results = leadline.sweep(study, out=store)
        table, curves = results.table(), results.curves()
        runs.append(table.assign(task=task, microseconds=1e6 * table["seconds"] / steps))
        for agent, own in table.groupby("agent"):
            band = curve_band([_returns(curves[run], steps) for run in own["run_id"]])
            lines = {"step": band.time, "mean": band.value, "low": band.low, "high": band.high}
            bands.append(pd.DataFrame({"task": task, "agent": agent} | lines))
    columns = ["task", "agent", "engine", "seed", "final_return", "discovered", "microseconds"]
    write(pd.concat(runs)[columns], "runs")
    write(pd.concat(bands), "curves")


def _returns(curves: Curves, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """A run's returns at `POINTS` points. Where no episode ended, the last return stands."""
    means = pd.Series(curves["return"]).groupby(-(-curves["step"] * POINTS // steps)).mean().ffill()
    return means.index.to_numpy() * steps / POINTS, means.to_numpy()


def train_ablations(store: str) -> None:
    runs = []
    for agent, variants in ABLATIONS.items():
        for variant, changes in variants.items():
            study = {"agent": {"name": agent} | changes, "env": SEA, "seeds": SEEDS}
            study |= {"episodes": EPISODES, "until_discovery": True}
            runs.append(leadline.sweep(study, out=store).table().assign(variant=variant))
    write(pd.concat(runs)[["agent", "variant", "seed", "discovery_episode"]], "ablation")


def print_table(runs: pd.DataFrame) -> None:
    print("| Agent |", " | ".join(TASKS), "| µs per step |\n" + "|---" * (len(TASKS) + 2) + "|")
    for agent in AGENTS:
        by_task = [runs[(runs["agent"] == agent) & (runs["task"] == task)] for task in TASKS]
        scores = [_estimate(own["final_return"]) for own in by_task]
        costs = ", ".join(f"{float(f'{own.microseconds.median():.2g}'):.0f}" for own in by_task)
        print(f"| `{agent}` |", " | ".join(scores), f"| {costs} |")


def _estimate(returns: pd.Series) -> str:
    digits = 0 if returns.mean() > 10 else 2
    numbers = (f"{x:z.{digits}f}" for x in (returns.mean(), *mean_interval(returns)))
    return "{} ({} to {})".format(*numbers).replace("-", "−")


def draw(curves: pd.DataFrame, ablation: pd.DataFrame) -> Figure:
    figure, entries = style.canvas(style.WIDTH, 4.0), {}
    upper, lower = figure.subfigures(2)
    for panel, task in zip(upper.subplots(1, len(TASKS)), TASKS, strict=True):
        for index, agent in enumerate(AGENTS):
            own = curves[(curves["task"] == task) & (curves["agent"] == agent)]
            colour, dashes = COLOURS[agent], style.DASHES[index % len(style.DASHES)]
            (entries[agent],) = panel.plot(own["step"], own["mean"], dashes, color=colour)
            limits = panel.dataLim.frozen()
            panel.fill_between(own["step"], own["low"], own["high"], color=colour, alpha=0.13, lw=0)
            panel.dataLim = limits  # The means set the scale, and wide bands are cut.
        panel.set(title=task + " (5,000 digits)" * (task == "MNIST"), xlabel="Steps")
        panel.xaxis.set_major_formatter(style.compact)
    upper.axes[0].set_ylabel("Episode return")
    upper.legend(entries.values(), entries, loc="outside upper center", ncols=len(AGENTS))
    for panel, agent in zip(lower.subplots(1, len(ABLATIONS)), ABLATIONS, strict=True):
        _draw_ablation(panel, agent, ablation[ablation["agent"] == agent])
    return figure


def _draw_ablation(panel: Axes, agent: str, runs: pd.DataFrame) -> None:
    never = 2 * EPISODES
    places = runs["variant"].map(list(ABLATIONS[agent]).index) + (runs["seed"] / SEEDS - 0.4) / 2
    found = runs["discovery_episode"].notna()
    panel.plot(runs["discovery_episode"], places, "o", color=COLOURS[agent], ms=3)
    panel.plot(np.where(found, np.nan, never), places, "x", color=style.GREY, ms=3)
    panel.set(xscale="log", xlim=(80, 1.4 * never), xlabel="Episodes to discovery")
    panel.set_title(f"{agent} on DeepSea {SEA['size']}")
    panel.set_xticks([100, 300, 1000, never], ["100", "300", "1,000", "None"], minor=False)
    panel.set_xticks([], minor=True)
    panel.set_yticks(range(len(ABLATIONS[agent])), ABLATIONS[agent])
    panel.invert_yaxis()


def main(*training: str) -> None:
    if training:
        digits, store = training
        train_defaults(digits, store)
        train_ablations(store)
    runs, curves, ablation = (
        pd.read_csv(RESULTS / f"agents-{name}.csv") for name in ("runs", "curves", "ablation")
    )
    print_table(runs)
    with style.styled():
        draw(curves, ablation).savefig(FIGURE)


if __name__ == "__main__":
    main(*sys.argv[1:])
