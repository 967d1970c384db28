"""The section on hyperparameters: their effects, their best values and sensitivity to them."""

from functools import partial

import pandas as pd

from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.groups import value_text
from leadline.analysis.sensitivity.effects import best_values
from leadline.analysis.sensitivity.scores import Sensitivity
from leadline.records.run import ENSEMBLE_SIZE
from leadline.reports.content import (
    Plot,
    Section,
    Table,
    estimate,
    fields,
    number,
    showing,
)
from leadline.reports.figures import estimates
from leadline.reports.sensitivity import plane
from leadline.reports.style import Colours
from leadline.reports.summaries.summary import Summary

MEASURES = {
    "score": "Score",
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
    plots, tables = _effect_plots(summary, colours), []
    if any(result.sensitivity is not None for result in results):
        caption = (
            "Each algorithm's score when tuned for every task, against how much of it is lost with "
            "one setting for all, relative to the reference. Bars are 95% intervals over seeds. "
            "Open markers are unreliable."
        )
        draw = partial(plane, results, colours=colours)
        plots.append(Plot("sensitivity", "The performance-sensitivity plane", caption, draw))
    if results:
        caption = "Scores are normalised by the 5th and 95th percentiles of each task's runs."
        scores = "algorithm", "sensitivity", "per_environment", "cross_environment"
        counts = "dimensionality", "shared_settings", "settings", "warning"
        rows = pd.DataFrame(fields(result, *scores, *counts) for result in results)
        tables.append(Table("sensitivity", "Sensitivity", caption, rows))
    if len(summary.effects):
        best, effects = best_values(summary.effects), summary.effects
        caption = "A value is clear when its 95% interval lies above those of all the others."
        rest = showing(best["task"].nunique(), summary.scores["task"].nunique(), "tasks")
        tables.append(Table("best-values", "The best value per task", caption + rest, best))
        effects = effects.assign(value=[value_text(value, 8) for value in effects["value"]])
        caption = "Where matched, the other settings are the same at every value." + rest
        tables.append(Table("effects", "Each setting's effect", caption, effects, folded=True))
    return Section("Hyperparameters", findings, plots, tables)


def _effect_plots(summary: Summary, colours: Colours) -> list[Plot]:
    plots = []
    agents = summary.effects["agent"].unique()
    for index, agent in enumerate(agents[:MOST_AGENTS], start=1):
        for measure, own in summary.effects[summary.effects["agent"] == agent].groupby(
            "measure", sort=False
        ):
            settings = own["setting"].unique()
            own = own[own["setting"].isin(settings[:MOST_SETTINGS])]
            caption = (
                "Means with 95% intervals over seeds, with the other settings held the same."
                + ("" if own["matched"].all() else " Open markers could not be matched that way.")
                + showing(own["setting"].nunique(), len(settings), "settings")
                + showing(own["task"].nunique(), len(summary.tasks), "tasks")
                + showing(MOST_AGENTS, len(agents), "agents")
            )
            quantity = f"{MEASURES[measure]} of {agent}"
            draw = partial(estimates.effects, own, quantity, colours[agent])
            name = f"effects-{index}-{measure.replace('_', '-')}"
            plots.append(Plot(name, f"{quantity}, by setting", caption, draw))
    return plots


def _finding(result: Sensitivity) -> str:
    if result.sensitivity is None:
        return f"{result.algorithm} has no sensitivity score. {result.warning}"
    return (
        f"{result.algorithm} has sensitivity "
        f"{estimate(result.sensitivity, result.sensitivity_interval)} and a tuned score of "
        f"{number(result.per_environment)}, with {counted(result.shared_settings, 'setting')} "
        f"shared by {counted(result.environments, 'task')}. {result.warning}"
    ).strip()
