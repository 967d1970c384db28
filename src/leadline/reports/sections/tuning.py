"""The section on hyperparameters: their effects, their best values and sensitivity to them."""

from functools import partial

import numpy as np
import pandas as pd

from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.groups import value_text
from leadline.analysis.sensitivity.effects import best_values
from leadline.analysis.sensitivity.scores import Sensitivity
from leadline.records.run import ENSEMBLE_SIZE
from leadline.reports.colours import agent_colours
from leadline.reports.content import (
    Plot,
    Section,
    Table,
    estimate,
    fields,
    listed,
    number,
    showing,
)
from leadline.reports.figures import estimates
from leadline.reports.sensitivity import plane
from leadline.reports.style import Colours
from leadline.reports.summaries.summary import Summary

MEASURES = {
    "score": "Mean return over the run",
    "exploration_steps": "Exploration steps",
    "mean_uncertainty": "Mean uncertainty",
}
MOST_FINDINGS = 4
MOST_AGENTS = 3
MOST_SETTINGS = 6


def tuning_section(summary: Summary, colours: Colours) -> Section:
    if summary.about_scaling and set(summary.effects["setting"]) <= {ENSEMBLE_SIZE}:
        return Section("Hyperparameters")
    results = summary.sensitivity
    tuned = [result for result in results if result.settings > 1]
    findings = (
        [] if summary.about_scaling else [_finding(result) for result in tuned[:MOST_FINDINGS]]
    )
    telling, omitted = _telling_effects(summary)
    plots, tables = _effect_plots(summary, telling, colours), []
    placed = [result.algorithm for result in results if result.sensitivity is not None]
    unpaid = summary.returns.index[np.isinf(summary.returns["margin"])]
    if placed and len(unpaid):
        findings.append(
            f"No run found the reward of {listed(unpaid, MOST_FINDINGS)}. Sensitivity scales every "
            "task alike, so it counts mere move costs there as gains and losses."
        )
    if len(placed) == 1:
        omitted.append("The performance-sensitivity plane, since it has only one agent to place.")
    if len(placed) > 1:
        caption = (
            "Each algorithm's score when tuned for every task, against how much of it is lost with "
            "one setting for all, relative to the reference. Bars are 95% intervals over seeds. "
            "Open markers are unreliable."
        )
        plain = summary.runs.loc[summary.runs["stored_agent"] == "dqn", "agent"].unique()
        reference = next((name for name in placed if name in plain), None)
        # Anything else that varies, such as the engine, splits an agent into several algorithms.
        own = {name: colours[name] for name in placed if name in summary.agents}
        draw = partial(plane, results, reference, agent_colours(placed, settled=own))
        plots.append(Plot("sensitivity", "The performance-sensitivity plane", caption, draw))
    if results:
        caption = "Scores are normalised by the 5th and 95th percentiles of each task's runs."
        scores = "algorithm", "sensitivity", "per_environment", "cross_environment"
        counts = "dimensionality", "shared_settings", "settings", "warning"
        rows = pd.DataFrame(fields(result, *scores, *counts) for result in results)
        tables.append(Table("sensitivity", "Sensitivity", caption, rows))
    if len(effects := summary.effects):
        best = best_values(effects, summary.returns["margin"].to_dict())
        caption = (
            "By mean return over the whole run. A value is clear when its 95% interval lies above "
            "those of all the others, in DeepSea by more than the moves can cost."
        )
        rest = showing(best["task"].nunique(), summary.scores["task"].nunique(), "tasks")
        title = "The best value per task"
        tables.append(Table("best-values", title, caption + rest, best, folded=telling.empty))
        effects = effects.assign(value=[value_text(value, 8) for value in effects["value"]])
        caption = "Where matched, the other settings are the same at every value." + rest
        tables.append(Table("effects", "Each setting's effect", caption, effects, folded=True))
    return Section("Hyperparameters", findings, plots, tables, omitted)


def _telling_effects(summary: Summary) -> tuple[pd.DataFrame, list[str]]:
    """The effects that say something of their setting, and a sentence on each kind left out."""
    effects, omitted = summary.effects, []
    margins = effects["task"].map(summary.returns["margin"]).astype(float).fillna(0)
    effects = effects.assign(deep_sea_return=(effects["measure"] == "score") & (margins > 0))
    unpaid = effects["deep_sea_return"] & np.isinf(margins)
    if unpaid.any():
        tasks = listed(effects.loc[unpaid, "task"].unique(), MOST_FINDINGS)
        omitted.append(
            f"Each setting's effect on return in {tasks}, where no run found the reward."
        )
    if (tangled := summary.confounded).any():
        agents = listed(effects.loc[tangled, "agent"].unique(), MOST_AGENTS)
        omitted.append(f"The effects of those settings of {agents} that only changed together.")
    return effects[~unpaid & ~tangled], omitted


def _effect_plots(summary: Summary, effects: pd.DataFrame, colours: Colours) -> list[Plot]:
    plots = []
    agents = summary.effects["agent"].unique()
    for index, agent in enumerate(agents[:MOST_AGENTS], start=1):
        for measure, own in effects[effects["agent"] == agent].groupby("measure", sort=False):
            settings = own["setting"].unique()
            own = own[own["setting"].isin(settings[:MOST_SETTINGS])]
            caption = (
                "Means with 95% intervals over seeds, with the other settings held the same."
                + ("" if own["matched"].all() else " Open markers could not be matched that way.")
                + showing(own["setting"].nunique(), len(settings), "settings")
                + showing(own["task"].nunique(), len(summary.tasks), "tasks")
                + showing(MOST_AGENTS, len(agents), "agents")
            )
            quantity = f"{agent}: {MEASURES[measure].lower()}"
            draw = partial(estimates.effects, own, quantity, colours[agent])
            name = f"effects-{index}-{measure.replace('_', '-')}"
            plots.append(Plot(name, f"{quantity}, by setting", caption, draw))
    return plots


def _finding(result: Sensitivity) -> str:
    if result.sensitivity is None:
        return f"{result.algorithm} has no sensitivity score. {result.warning}"
    return (
        f"Tuned for each of {counted(result.environments, 'task')}, {result.algorithm} scores "
        f"{number(result.per_environment)}, where 0 is a poor run and 1 a good one. Held to the "
        f"best of the {counted(result.shared_settings, 'setting')} tried in all, it loses "
        f"{estimate(result.sensitivity, result.sensitivity_interval)}, which is its sensitivity. "
        f"{result.warning}"
    ).strip()
