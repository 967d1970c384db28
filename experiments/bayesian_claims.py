"""The tables and figures of docs/bayesian-dqn-study.md. It trains nothing.

With the store of bayesian_runs.py, it first condenses that into experiments/results. With Adkins,
Bowling and White's results, it scores those.

Usage: python experiments/bayesian_claims.py [--store STORE] [--ppo TABLE]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import leadline
from leadline.analysis.sensitivity.scores import Sensitivity
from leadline.analysis.stats.differences import mean_difference
from leadline.analysis.stats.intervals import grouped_means
from leadline.analysis.stats.normalising import normalised_scores
from leadline.reports import style
from leadline.reports.sensitivity import plane
from leadline.store.folder import Store
from leadline.studies.reproductions import study_for

RESULTS = Path(__file__).parent / "results"
FIGURES = Path(__file__).parents[1] / "docs" / "figures"
TASKS = ["DeepSea 10", "DeepSea 20", "CartPole", "MNIST"]
# The thesis's values, which a setting's name leaves out.
USUAL = {
    "posterior_period": 1000,
    "posterior_batch": 2000,
    "sample_period": 100,
    "prior_std": 0.5,
    "noise_std": 0.8,
    "epsilon_start": 1,
}
SETTINGS = ["forgetting", "settling", "epsilon_end", "epsilon_fraction", *USUAL]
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
KEYS = ["task", "agent", "setting"]
MEASURES = [
    "score",
    "final_return",
    "mean_exploration",
    "final_exploration",
    "mean_uncertainty",
    "last_cell_visits",
    "goals",
    "states_visited",
    "visited_100_times",
]
POINTS = 20
LINES = {
    "forgetting=0.01": (style.GREEN, "-"),
    "forgetting=0.5": (style.BLUE, "--"),
    "forgetting=0.9": (style.VERMILION, ":"),
    "forgetting=0.9 settling=5": ("black", "-"),
    "epsilon_end=0.01 epsilon_fraction=0.25": (style.ORANGE, "-."),
}


def task_of(run: pd.Series) -> str:
    if run["env"] == "deep-sea":
        return f"DeepSea {run['env.size']:g}"
    return {"cartpole": "CartPole", "mnist": "MNIST"}[run["env"]]


def setting_of(run: pd.Series) -> str:
    values = {name: run.get(f"agent.{name}") for name in SETTINGS}
    return " ".join(f"{k}={x:g}" for k, x in values.items() if pd.notna(x) and x != USUAL.get(k))


def condense(folder: str) -> None:
    """Writes a row for each run, and mean curves."""
    store = Store.existing(folder)
    runs = store.table().query("status in ('finished', 'diverged')")
    runs = runs.assign(task=runs.apply(task_of, axis=1), setting=runs.apply(setting_of, axis=1))
    runs = runs.drop_duplicates([*KEYS, "seed"]).sort_values([*KEYS, "seed"])
    curves = store.curves(runs["run_id"])
    coverage = [curves[run_id].get("coverage") for run_id in runs["run_id"]]
    runs["visited_100_times"] = [np.nan if c is None else (c >= 100).sum() for c in coverage]
    write(runs[[*KEYS, "seed", "env_steps", *MEASURES]], "bayesian-runs.csv")

    rows = []
    for run in runs.query("setting in @LINES and status == 'finished'").itertuples():
        own = pd.DataFrame({x: curves[run.run_id][x] for x in ("step", "return", "exploration")})
        points = own.groupby(own.index * POINTS // len(own)).mean()
        rows.append(points.assign(task=run.task, setting=run.setting))
    means = pd.concat(rows).groupby(["task", "setting", "step"]).mean()
    write(means.reset_index(), "bayesian-curves.csv")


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


def write(table: pd.DataFrame, name: str) -> None:
    table.to_csv(RESULTS / name, index=False, float_format="%.6g")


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
    """The exact p-value of Kruskal and Wallis's statistic, permuting the rows within each seed."""

    def spread(*ranks: np.ndarray, axis: int) -> np.ndarray:
        return np.var([own.mean(axis) for own in ranks], axis=0)

    ranks = stats.rankdata(scores).reshape(scores.shape)
    options = {"permutation_type": "samples", "alternative": "greater", "n_resamples": np.inf}
    return stats.permutation_test(ranks, spread, **options).pvalue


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
        for setting, (colour, dashes) in LINES.items():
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


def beside_ppo(ours: list[Sensitivity]) -> Figure:
    table = pd.read_csv(RESULTS / "ppo-scores.csv").drop(columns="credit")
    table["algorithm"] = "PPO " + table["algorithm"]
    theirs = [Sensitivity(**row, hyperparameters=()) for row in table.to_dict("records")]
    thesis = Sensitivity("bayesian-dqn in the thesis", 1.14, 1.14 - 0.281, 0.281, None, 0, 0, 4, ())
    colours = dict.fromkeys(table["algorithm"], style.GREY) | {thesis.algorithm: style.BLUE}
    # With two seeds the intervals are wider than the plane. The page's table gives them.
    ours = [replace(own, per_environment_interval=None, sensitivity_interval=None) for own in ours]
    return plane([*ours, thesis, *theirs], "dqn", colours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="a store to condense")
    parser.add_argument("--ppo", help="the published table of PPO results")
    arguments = parser.parse_args()
    if arguments.store:
        condense(arguments.store)
    if arguments.ppo:
        condense_ppo(arguments.ppo)

    runs = pd.read_csv(RESULTS / "bayesian-runs.csv")
    scores = grouped_means(runs, KEYS, "score").set_index(KEYS)
    means = scores.join(runs.groupby(KEYS)[MEASURES[1:]].mean())
    ours = sensitivities(runs)
    scored = pd.DataFrame([*ours, *sensitivities(runs[runs["task"] != "DeepSea 20"])])
    scored = scored.drop(columns=["hyperparameters", "dimensionality"]).T
    learnt = runs.query("task == 'DeepSea 20' and goals >= 1000").set_index([*KEYS, "seed"])
    for table in (means, scored, across_tasks(runs), effects(runs), bests(runs), learnt[["goals"]]):
        print(table.to_string(float_format="{:.4g}".format, na_rep=""), end="\n\n")

    FIGURES.mkdir(exist_ok=True)
    with style.styled():
        curves = pd.read_csv(RESULTS / "bayesian-curves.csv")
        style.save(learning(curves), FIGURES / "bayesian-learning.png")
        style.save(beside_ppo(ours), FIGURES / "bayesian-plane.png")


if __name__ == "__main__":
    main()
