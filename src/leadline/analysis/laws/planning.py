"""The smallest ensemble that reaches a wanted discovery probability."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from leadline.analysis.laws import identification, likelihood, refined
from leadline.analysis.laws.law import (
    BEST_OF_K,
    REFINED,
    fit_cells,
    fitted_cells,
    groups_of,
    quality,
)
from leadline.analysis.laws.likelihood import Cells
from leadline.analysis.laws.run_cost import Pricing
from leadline.analysis.stats.intervals import TAIL, Interval, wilson_bounds

MOST_MEMBERS = 10**9
POOR_DISPERSION = 3.0


@dataclass(frozen=True)
class Plan:
    """What one group needs. A size is None if none suffices or none is known; `note` says which.

    `safe_ensemble_size` suffices with 97.5% confidence: it ends the 95% interval. If the law has a
    ceiling, no ensemble exceeds `best_probability` at this hardness, or reaches `probability`
    beyond `greatest_hardness`. Costs are for one run that uses its whole budget.
    """

    agent: str
    env: str
    group: str
    law: str
    hardness: float
    probability: float
    ensemble_size: int | None = None
    ensemble_size_interval: tuple[int | None, int | None] | None = None
    safe_ensemble_size: int | None = None
    best_probability: float | None = None
    best_probability_interval: Interval | None = None
    greatest_hardness: float | None = None
    member_updates: int | None = None
    seconds: float | None = None
    safe_member_updates: int | None = None
    safe_seconds: float | None = None
    extrapolates: bool = False
    warnings: tuple[str, ...] = ()
    note: str = ""


def plan_ensembles(
    counts: pd.DataFrame,
    hardness: float,
    probability: float,
    law: str | None,
    pricing: Pricing,
    lone_agents: Collection[str] = (),
) -> list[Plan]:
    """Without a `law`, each group gets the refined one if its cells identify it.

    `lone_agents` are not ensembles, so no size can be offered for them.
    """
    plans = []
    for names, all_cells in groups_of(counts):
        cells, _ = fitted_cells(all_cells)
        plan = Plan(*names, law or REFINED, hardness, probability)
        if plan.agent in lone_agents:
            plans.append(replace(plan, note="This agent has no ensemble_size to choose."))
            continue
        try:
            plan = _by_best_of_k(plan, cells) if law == BEST_OF_K else _by_refined(plan, cells)
        except identification.Unidentified as reason:
            why = f"The best-of-K law has no ceiling, so it may promise too much. {reason}"
            fallback = replace(plan, law=BEST_OF_K, warnings=(why,))
            plan = replace(plan, note=str(reason)) if law else _by_best_of_k(fallback, cells)
        if plan.ensemble_size_interval:
            beyond = _extrapolations(plan, cells)
            warnings = (*beyond, *_contradictions(plan, all_cells), *plan.warnings)
            plan = _priced(replace(plan, extrapolates=bool(beyond), warnings=warnings), pricing)
        plans.append(plan)
    return plans


def members_needed(points: np.ndarray, hardness: float, probability: float) -> np.ndarray:
    """The real K at which the refined law gives `probability`. Infinite if it never does."""
    depth = np.array([hardness])
    with np.errstate(divide="ignore", over="ignore"):
        wanted = -np.log1p(-np.minimum(probability / likelihood.limit(points, depth), 1))
        shortfall = (wanted / likelihood.hazard(points, depth, 1))[..., 0]
        return np.maximum(shortfall, 1) ** (1 / points[..., 2])


def _by_best_of_k(plan: Plan, cells: Cells) -> Plan:
    fit = fit_cells(cells)
    if fit.psi_interval is None:
        return replace(plan, note=fit.note, warnings=())
    psi = np.array([fit.psi, *fit.psi_interval[::-1]], dtype=float)
    with np.errstate(divide="ignore", over="ignore"):
        sizes = np.abs(math.log1p(-plan.probability) / np.log1p(-(psi**plan.hardness)))
    warnings = (*plan.warnings, *_misfit(fit.dispersion))
    return _sized(replace(plan, warnings=warnings, note=fit.note), sizes)


def _by_refined(plan: Plan, cells: Cells) -> Plan:
    point = identification.estimate(cells)
    draws = identification.draws(point, cells)
    best, needed = (members_needed(p, plan.hardness, plan.probability) for p in (point, draws))
    low, high = np.quantile(needed, [TAIL, 1 - TAIL], method="nearest")
    warnings = (*refined.cautions(point, cells), *_misfit(quality(point, cells)["dispersion"]))
    plan = replace(plan, warnings=warnings)
    if len(point) == likelihood.WITH_CEILING:
        plan = _with_ceiling(plan, point, draws)
    return _sized(plan, np.array([best, min(low, best), max(high, best)]))


def _with_ceiling(plan: Plan, point: np.ndarray, draws: np.ndarray) -> Plan:
    depth = np.array([plan.hardness])
    best = likelihood.limit(point, depth).item()
    low, high = np.quantile(likelihood.limit(draws, depth), [TAIL, 1 - TAIL])
    greatest = float(point[3] - math.exp(point[4]) * special.logit(plan.probability))
    return replace(
        plan,
        best_probability=best,
        best_probability_interval=(float(min(low, best)), float(max(high, best))),
        greatest_hardness=greatest if greatest > 0 else None,
    )


def _sized(plan: Plan, sizes: np.ndarray) -> Plan:
    """`sizes` is the best and its interval: infinite if none suffices, and NaN if unknown."""
    best, low, high = (
        max(1, math.ceil(size - 1e-9)) if size <= MOST_MEMBERS else None for size in sizes
    )
    note = plan.note
    if plan.best_probability is not None and plan.best_probability <= plan.probability:
        note = "No ensemble is large enough, because of the depth ceiling."
    elif sizes[0] > MOST_MEMBERS:
        note = f"No ensemble of up to {MOST_MEMBERS:,} members is large enough. {note}".strip()
    return replace(
        plan,
        ensemble_size=best,
        ensemble_size_interval=(low, high),
        safe_ensemble_size=high,
        note=note,
    )


def _priced(plan: Plan, pricing: Pricing) -> Plan:
    names, notes = (plan.agent, plan.env, plan.group), [plan.note]
    for prefix, size in (("", plan.ensemble_size), ("safe_", plan.safe_ensemble_size)):
        if size:
            cost = pricing(names, size, plan.hardness)._asdict()
            notes.append(cost.pop("note"))
            plan = replace(plan, **{prefix + name: value for name, value in cost.items()})
    return replace(plan, note=" ".join(filter(None, dict.fromkeys(notes))))


def _misfit(dispersion: float | None) -> list[str]:
    if dispersion is None or dispersion < POOR_DISPERSION:
        return []
    return [
        f"The law fits these counts poorly (dispersion {dispersion:.3g}), so the truth may well "
        "lie outside the interval."
    ]


def _extrapolations(plan: Plan, cells: Cells) -> list[str]:
    sizes = sorted({size for size in (plan.ensemble_size, plan.safe_ensemble_size) if size})
    warnings = []
    for symbol, values, fitted in (
        ("n", [plan.hardness], cells.hardness),
        ("K", sizes, cells.members),
    ):
        least, most = fitted.min(), fitted.max()
        if outside := [f"{symbol} = {v:,.10g}" for v in values if not least <= v <= most]:
            span = f"from {least:g} to {most:g}" if least < most else f"of {least:g} only"
            warnings.append(
                f"This extrapolates to {' and '.join(outside)}: the fit is to {symbol} {span}."
            )
    return warnings


def _contradictions(plan: Plan, cells: Cells) -> list[str]:
    """The nearest cell that bears on the answer, if its own count rules the answer out."""
    low, high = wilson_bounds(cells.discoveries, cells.runs)
    if size := plan.ensemble_size or plan.safe_ensemble_size:
        bears = (cells.hardness <= plan.hardness) & (cells.members >= size)
        order, against = np.lexsort([cells.members, -cells.hardness]), high < plan.probability
    else:
        bears = cells.hardness >= plan.hardness
        order, against = np.lexsort([-cells.members, cells.hardness]), low > plan.probability
    return [
        f"The counts disagree: at n = {cells.hardness[i]:g}, K = {cells.members[i]:g} discovered "
        f"in {cells.discoveries[i]:g} of {cells.runs[i]:g} runs."
        for i in order[(bears & (cells.runs > 0))[order]][:1]
        if against[i]
    ]
