"""The section on hyperparameters: their effects, their best values and sensitivity to them."""

import numpy as np

from leadline.analysis.runs.groups import value_text
from leadline.analysis.sensitivity.effects import best_values
from leadline.records.run import ENSEMBLE_SIZE
from leadline.reports.content import Section, fields, showing
from leadline.reports.figures import estimates
from leadline.reports.figures.plane import plane
from leadline.reports.summaries.contenders import MOST_VARIANTS
from leadline.reports.summaries.summary import Summary

MEASURES = {
    "score": "mean return over the run",
    "exploration_steps": "exploration steps",
    "mean_uncertainty": "mean uncertainty",
}
MOST_AGENTS = 3
MOST_SETTINGS = 6


def tuning(summary: Summary) -> Section:
    section, effects = Section("Hyperparameters"), summary.effects
    if summary.about_scaling and set(effects["setting"]) <= {ENSEMBLE_SIZE}:
        return section
    _add_effects(section, summary)
    _add_sensitivity(section, summary)
    best = best_values(effects, summary.returns["margin"].to_dict())
    rest = showing(best["task"].nunique(), summary.scores["task"].nunique(), "tasks")
    caption = "By score. A value is clear when its 95% interval lies above all the others'."
    section.table("best-values", "The best value per task", caption + rest, best)
    effects = effects.assign(value=[value_text(value, 8) for value in effects["value"]])
    caption = "Where matched, the other settings are the same at every value."
    section.table("effects", "Each setting's effect", caption + rest, effects)
    return section


def _add_sensitivity(section: Section, summary: Summary) -> None:
    results = summary.sensitivity
    caption = (
        "The score when tuned for each task, and its sensitivity: how much of it is lost with one "
        "setting for all. A task's 5th percentile counts as 0, and its 95th as 1."
    )
    scores = "algorithm", "sensitivity", "per_environment", "cross_environment"
    counts = "dimensionality", "shared_settings", "settings", "warning"
    rows = [fields(result, *scores, *counts) for result in results]
    section.table("sensitivity", "Sensitivity", caption, rows)
    placed = [result.algorithm for result in results if result.sensitivity is not None]
    if len(placed) > 1:
        plain = summary.runs.loc[summary.runs["stored_agent"] == "dqn", "agent"].unique()
        reference = next((name for name in placed if name in plain), None)
        caption += " Bars are 95% intervals over seeds. Open markers are unreliable."
        title = "The performance-sensitivity plane"
        section.plot("sensitivity", title, caption, plane, results, reference, summary.colours)


def _add_effects(section: Section, summary: Summary) -> None:
    """Where no run found DeepSea's reward, a setting's effect on return is only move costs."""
    effects, agents = summary.effects, summary.effects["agent"].unique()
    # A few variants that differ in several settings at once, as presets do, show no effect.
    values = effects.groupby(["agent", "task", "setting", "measure"])["mean"].transform("size")
    effects = effects[effects["matched"].astype(bool) | (values > MOST_VARIANTS)]
    margins = effects["task"].map(summary.returns["margin"]).astype(float)
    margins = margins.where(effects["measure"] == "score", 0)
    effects = effects.assign(deep_sea_return=margins > 0)[~np.isinf(margins)]
    for index, agent in enumerate(agents[:MOST_AGENTS], start=1):
        for measure, rows in effects[effects["agent"] == agent].groupby("measure", sort=False):
            settings = rows["setting"].unique()
            rows = rows[rows["setting"].isin(settings[:MOST_SETTINGS])]
            caption = (
                "Means with 95% intervals over seeds. A line holds the other settings the same."
                + showing(MOST_SETTINGS, len(settings), "settings")
                + showing(rows["task"].nunique(), len(summary.tasks), "tasks")
                + showing(MOST_AGENTS, len(agents), "agents")
            )
            name, title = f"effects-{index}-{measure}", f"{agent}: {MEASURES[measure]}"
            drawn = rows, title, summary.colours[agent]
            section.plot(name.replace("_", "-"), title, caption, estimates.effects, *drawn)
