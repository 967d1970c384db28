"""The tables and figures of docs/bayesian-dqn-study.md. It trains nothing.

With Adkins, Bowling and White's results, it first scores those.

Usage: python experiments/bayesian_claims.py [--ppo TABLE]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from bayesian_held_out import PER_TASK, choices, chosen_scores, held_out_scores
from bayesian_tables import (
    DRAWN,
    FIRST_HELD_OUT,
    KEYS,
    MEASURES,
    TASKS,
    USUAL,
    read,
    setting_of,
    write,
)
from matplotlib.figure import Figure
from scipy import stats

import leadline
from leadline.analysis.sensitivity.scores import Sensitivity
from leadline.analysis.stats.comparisons import normalised_scores
from leadline.analysis.stats.differences import mean_difference
from leadline.analysis.stats.intervals import grouped_means
from leadline.reports import style
from leadline.reports.figures.plane import plane
from leadline.studies.reproductions import study_for

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
# The best value of each setting alone, in Table 1 of the thesis.
TABLE_1 = pd.DataFrame(
    [
        [0.01, 1000, 2000, 100, 0.5, 0.8],
        [0.9, 2000, 2000, 100, 1, 1.2],
        [0.01, 500, 5000, 50, 1, 1],
        [0.01, 500, 5000, 500, 1, 0.8],
    ],
    index=TASKS,
    columns=["forgetting", *list(USUAL)[:5]],
)
LEARNT = 1000  # The goals that a run must collect, to count as learning DeepSea 20.
LINES = [
    (style.GREEN, "-"),
    (style.BLUE, "--"),
    (style.VERMILION, ":"),
    ("black", "-"),
    (style.ORANGE, "-."),
]


def condense_ppo(file: str) -> None:
    results = leadline.sensitivity(
        pd.read_csv(file),
        algorithm="alg_type",
        environment="env_name",
        score="percentile_normalized_return",
        hyperparameters=["gae_lambda", "ent_coef", "actor_lr", "critic_lr"],
        normalised=True,
    )
    table = pd.DataFrame(results).loc[:, "algorithm":"environments"]
    write(table.assign(credit="From the results of Adkins et al. (2024; MIT)"), "ppo-scores.csv")


def sensitivities(runs: pd.DataFrame) -> list[Sensitivity]:
    """Of the thesis's two agents, so without `settling`."""
    return leadline.sensitivity(
        runs[~runs["setting"].str.contains("settling")],
        algorithm="agent",
        environment="task",
        hyperparameters=["setting"],
    )


def across_tasks(runs: pd.DataFrame) -> pd.DataFrame:
    """Each setting's normalised score on each task, and their mean, with an interval over seeds."""
    runs = runs.dropna(subset="score").rename(columns={"task": "environment", "agent": "algorithm"})
    runs = runs.assign(score=normalised_scores(runs))
    # The tasks share their seeds, so a seed counts once, by its mean over all of them.
    by_seed = runs.pivot(index=["setting", "seed"], columns="environment", values="score").dropna()
    means = grouped_means(by_seed.mean(axis=1).reset_index(name="score"), ["setting"], "score")
    table = by_seed.groupby("setting").mean()[TASKS]
    return table.join(means.set_index("setting")).sort_values("mean")


def one_at_a_time() -> dict[str, dict[str, float]]:
    """For each setting that the thesis varies, the value that each label stands for."""
    base = {"forgetting": 0.01} | USUAL
    settings = study_for("bayesian-dqn", "", None)[0]["part"][0]["one_at_a_time"]["agent"]
    return {
        name: {setting_of(pd.Series(base | {name: x}).add_prefix("agent.")): x for x in values}
        for name, values in settings.items()
    }


def differ(scores: pd.DataFrame) -> float:
    """The p-value of Kruskal and Wallis's statistic, permuting the rows within each seed.

    It is exact up to six seeds.
    """

    def spread(*ranks: np.ndarray, axis: int) -> np.ndarray:
        return np.var([own.mean(axis) for own in ranks], axis=0)

    ranks = stats.rankdata(scores).reshape(scores.shape)
    options = {"permutation_type": "samples", "alternative": "greater", "n_resamples": 99_999}
    return stats.permutation_test(ranks, spread, random_state=0, **options).pvalue


def effects(runs: pd.DataFrame) -> pd.DataFrame:
    """Each setting alone: its best value, whether the values differ at all, and their effects.

    `seeds` would part the best value from the next, and `seeds_for_range` from the worst.
    """
    rows = []
    for name, labels in one_at_a_time().items():
        for task, own in runs[runs["setting"].isin(labels)].groupby("task"):
            by_value = own.groupby(own["setting"].map(labels))
            score = by_value["score"].mean()
            row = {"task": task, "setting": name, "best": score.idxmax()}
            row |= {"thesis": TABLE_1.at[task, name], "range": np.ptp(score)}
            row["p"] = differ(own.pivot(index="setting", columns="seed", values="score"))
            worst, second, best = (
                by_value["score"].get_group(value).to_numpy() for value in score.sort_values().index
            )
            row["seeds"] = mean_difference(best, second).seeds_needed
            row["seeds_for_range"] = mean_difference(best, worst).seeds_needed
            for measure in ("score", "mean_exploration", "mean_uncertainty"):
                row[measure] = " ".join(f"{x:.3g}" for x in by_value[measure].mean())
            rows.append(row)
    return pd.DataFrame(rows).set_index(["task", "setting"]).sort_index()


def bests(runs: pd.DataFrame) -> pd.DataFrame:
    """The best setting on each task: of dqn, of those changed alone, and of the other trials."""
    means = grouped_means(runs[~runs["setting"].str.contains("settling")], KEYS, "score")
    alone = means["setting"].isin([label for own in one_at_a_time().values() for label in own])
    means["among"] = np.select([means["agent"] == "dqn", alone], ["dqn", "alone"], "optimisation")
    groups = means.groupby(["task", "among"])["mean"]
    best = means.assign(settings=groups.transform("size")).loc[groups.idxmax()]
    return best.drop(columns="agent").set_index(["task", "among"])


def learning(curves: pd.DataFrame) -> Figure:
    figure = style.canvas(style.WIDTH, 3.5)
    panels, entries = figure.subplots(2, len(TASKS), sharex="col"), {}
    for task, (upper, lower) in zip(TASKS, panels.T, strict=True):
        for setting, (colour, dashes) in zip(DRAWN, LINES, strict=True):
            own = curves[(curves["task"] == task) & (curves["setting"] == setting)]
            look: style.Look = {"color": colour, "linestyle": dashes}
            upper.plot(own["step"], own["return"], **look)
            name = "dqn, " * setting.startswith("epsilon") + setting.replace(" ", ", ")
            (entries[name],) = lower.plot(own["step"], own["exploration"], **look)
        upper.set_title(task + " (5,000 digits)" * (task == "MNIST"))
        lower.set(xlabel="Steps", ylim=(-0.03, 1))
        lower.xaxis.set_major_formatter(style.compact)
    panels[0, 0].set_ylabel("Episode return")
    panels[1, 0].set_ylabel("Share of steps that explore")
    style.legend_below(figure, entries)
    return figure


def beside_ppo(scores: pd.DataFrame, agents: list[str]) -> Figure:
    table = read("ppo-scores.csv").drop(columns="credit")
    table["algorithm"] = "PPO " + table["algorithm"]
    theirs = [Sensitivity(**row, hyperparameters=()) for row in table.to_dict("records")]
    thesis = Sensitivity("bayesian-dqn in the thesis", 1.14, 1.14 - 0.281, 0.281, None, 0, 0, 4, ())
    colours = dict.fromkeys(table["algorithm"], style.GREY) | {thesis.algorithm: style.BLUE}
    ours = []
    for agent in agents:
        own = scores.loc[agent]
        intervals = {f"{x.Index}_interval": (x.low, x.high) for x in own.itertuples()}
        ours.append(Sensitivity(agent, *own["value"], None, 0, 0, len(TASKS), (), **intervals))
    figure = plane([*ours, thesis, *theirs], "dqn", colours)
    # The points fill a narrow strip of the square, so the regions' names move into it.
    (panel,) = figure.axes
    panel.set(xlim=(-0.6, 0.9), ylim=(0, 3), aspect="auto")
    places = [(-0.3, 2.2), (0.45, 2.2), (0.68, 0.86), (-0.42, 0.5), (0.45, 0.25)]
    for name, place in zip(panel.texts, places, strict=True):
        name.set_position(place)
    return figure


def leads(runs: pd.DataFrame) -> pd.DataFrame:
    """Bayesian DQN less `dqn` on the held-out seeds, each with its best setting for the task."""
    best = choices(runs).query(f"tuned == '{PER_TASK}'").merge(runs)
    rows = {}
    for task, own in best.query(f"seed >= {FIRST_HELD_OUT}").groupby("task"):
        for measure in ("score", "q_replay", "final_q_replay"):
            both = (own.loc[own["agent"] == x, measure].to_numpy() for x in ("bayesian-dqn", "dqn"))
            lead = mean_difference(*both)
            rows[task, measure] = lead.value, *lead.interval, lead.seeds_needed
    return pd.DataFrame(rows, index=["lead", "low", "high", "seeds"]).T


def q_values(held: pd.DataFrame) -> pd.DataFrame:
    """The mean value of replayed actions, over a whole run and over its last tenth."""
    held = held.assign(learns=(held["task"] == "DeepSea 20") & (held["goals"] >= LEARNT))
    keys = [*KEYS, "learns"]
    tables = {
        x: grouped_means(held, keys, x).set_index(keys) for x in ("q_replay", "final_q_replay")
    }
    return pd.concat(tables, axis=1).loc[["CartPole", "DeepSea 20"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ppo", help="the published table of PPO results")
    if file := parser.parse_args().ppo:
        condense_ppo(file)

    every = read("bayesian-runs.csv")
    held = every["seed"] >= FIRST_HELD_OUT
    runs = every[~held & (every["agent"] != "scout-dqn")]
    means = grouped_means(every[~held], KEYS, "score").set_index(KEYS)
    means = means.join(every[~held].groupby(KEYS)[MEASURES[1:]].mean())
    shallow = [task for task in TASKS if task != "DeepSea 20"]
    scored = pd.DataFrame([*sensitivities(runs), *sensitivities(runs[runs["task"].isin(shallow)])])
    deep = every[every["task"] == "DeepSea 20"].assign(held_out=held)
    learnt = deep["goals"].ge(LEARNT).groupby([deep[x] for x in ("agent", "setting", "held_out")])
    tables = {
        "The choosing seeds": means,
        "Sensitivity on those seeds": scored.drop(columns=["hyperparameters", "dimensionality"]).T,
        "Normalised scores": across_tasks(runs),
        "One setting at a time": effects(runs),
        "Best settings": bests(runs),
        "Runs that learn DeepSea 20": learnt.agg(["sum", "size"]).query("sum > 0"),
        "The choices, on held-out seeds": chosen_scores(every),
        "Bayesian DQN's lead, on held-out seeds": leads(every),
        "Held-out sensitivity": held_out_scores(every, TASKS),
        "Held-out sensitivity, with the same choices, less DeepSea 20": held_out_scores(
            every, shallow
        ),
        "Q-values, on held-out seeds": q_values(every[held]),
    }
    for title, table in tables.items():
        print(title, table.to_string(float_format="{:.4g}".format, na_rep=""), "", sep="\n")

    FIGURES.mkdir(exist_ok=True)
    with style.styled():
        learning(read("bayesian-curves.csv")).savefig(FIGURES / "bayesian-learning.png")
        figure = beside_ppo(tables["Held-out sensitivity"], sorted(set(every["agent"])))
        figure.savefig(FIGURES / "bayesian-plane.png")


if __name__ == "__main__":
    main()
