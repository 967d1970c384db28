"""The smallest ensemble that reaches a wanted discovery probability."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from leadline.analysis.laws import likelihood, refined
from leadline.analysis.laws.law import (
    BEST_OF_K,
    REFINED,
    Group,
    fit_cells,
    fitted_cells,
    groups_of,
    quality,
)
from leadline.analysis.laws.likelihood import Cells
from leadline.analysis.laws.run_cost import Pricing
from leadline.analysis.laws.uncertainty import Region
from leadline.analysis.runs.counting import Accounted
from leadline.analysis.stats.intervals import Interval, span, wilson_bounds

MOST_MEMBERS = 10**9
POOR_DISPERSION = 3.0
_POOR, _CONTRADICTED = "The law fits these counts poorly", "The counts disagree with the law"


@dataclass(frozen=True)
class Plan(Accounted):
    """What one group needs. The manual's page on analysis gives the meaning of each field."""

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
    """`lone_agents` are not ensembles, so no size can be offered for them."""
    plans = []
    for group in groups_of(counts):
        if group.names[0] in lone_agents:
            note = "This agent has no ensemble_size to choose."
            plan = Plan(*group.names, law or REFINED, hardness, probability, note=note)
        else:
            plan = plan_group(group, hardness, probability, law)
            # Whoever names a law asks what it says, whether or not the counts bear it out.
            faults = [text for text in plan.warnings if text.startswith((_POOR, _CONTRADICTED))]
            if faults and law is None:
                note = " ".join(["No size is offered.", *faults])
                plan = Plan(*group.names, plan.law, hardness, probability, note=note)
            plan = _priced(plan, pricing)
        warnings = (*group.account.remarks(), *plan.warnings)
        plans.append(replace(plan, warnings=warnings, **vars(group.account)))
    return plans


def plan_group(group: Group, hardness: float, probability: float, law: str | None) -> Plan:
    """The sizes for one group, without their costs."""
    plan = Plan(*group.names, law or REFINED, hardness, probability, **vars(group.account))
    cells, _ = fitted_cells(group.cells)
    try:
        plan = _by_best_of_k(plan, cells) if law == BEST_OF_K else _by_refined(plan, cells)
    except refined.Unidentified as reason:
        if law:
            return replace(plan, note=str(reason))
        why = f"This is by the best-of-K law, which has no ceiling. {reason}"
        plan = _by_best_of_k(replace(plan, law=BEST_OF_K, warnings=(why,)), cells)
    if not plan.ensemble_size_interval:
        return plan
    beyond = _extrapolations(plan, cells)
    warnings = (*beyond, *_contradictions(plan, group.cells), *plan.warnings)
    return replace(plan, extrapolates=bool(beyond), warnings=warnings)


def members_needed(points: np.ndarray, hardness: float, probability: float) -> np.ndarray:
    """The real K at which the refined law gives `probability`. Infinite if it never does."""
    depth = np.array([hardness])
    with np.errstate(divide="ignore", over="ignore"):
        wanted = -np.log1p(-np.minimum(probability / likelihood.limit(points, depth), 1))
        shortfall = (wanted / likelihood.hazard(points, depth, 1))[..., 0]
        return np.maximum(shortfall, 1) ** (1 / points[..., 2])


def _by_best_of_k(plan: Plan, cells: Cells) -> Plan:
    fit = fit_cells(cells, plan.diverged > 0)
    if fit.psi_interval is None:
        return replace(plan, note=fit.note, warnings=())
    psi = np.array([fit.psi, *fit.psi_interval[::-1]], dtype=float)
    with np.errstate(divide="ignore", over="ignore"):
        sizes = np.abs(math.log1p(-plan.probability) / np.log1p(-(psi**plan.hardness)))
    warnings = (*plan.warnings, *_misfit(fit.dispersion))
    return _sized(replace(plan, warnings=warnings, note=fit.note), sizes)


def _by_refined(plan: Plan, cells: Cells) -> Plan:
    (point, *suspected), depth = refined.candidates(cells), np.array([plan.hardness])
    warnings = (*refined.cautions(point, cells), *_misfit(quality(point, cells)["dispersion"]))
    plan = replace(plan, warnings=warnings)

    def log_size(at: np.ndarray) -> float:
        # This stays finite beyond the ceiling, for the optimiser's sake.
        wanted = -math.log1p(-plan.probability / max(limit(at), plan.probability * (1 + 1e-9)))
        return math.log(wanted / likelihood.hazard(at, depth, 1).item()) / max(at[2], 1e-3)

    def limit(at: np.ndarray) -> float:
        return likelihood.limit(at, depth).item()

    if limit(point) > plan.probability:
        ends = [*Region(point, cells, log_size).ends()]
    if len(point) == likelihood.WITH_CEILING:
        ceiling = Region(point, cells, lambda at: likelihood.headroom(at, depth).item())
        lowest, highest = ceiling.ends()
        if limit(point) <= plan.probability:
            ends = [ceiling.least(log_size, start=highest)]
        elif limit(lowest) <= plan.probability:
            ends.append(lowest)
        greatest = float(point[3] - math.exp(point[4]) * special.logit(plan.probability))
        plan = replace(
            plan,
            best_probability=limit(point),
            best_probability_interval=(limit(lowest), limit(highest)),
            greatest_hardness=greatest if greatest > 0 else None,
        )
    sizes = members_needed(np.array([point, *ends]), plan.hardness, plan.probability)
    low, high = span(sizes)
    # Below a ceiling that went unseen, the law without one asks for too many members.
    for capped in (other for other in suspected if limit(other) > plan.probability):
        fewest = Region(capped, cells, log_size).least(log_size)
        low = min(low, float(members_needed(fewest, plan.hardness, plan.probability)))
    return _sized(plan, np.array([sizes[0], low, high]))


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
    plan = replace(plan, ensemble_size=best, ensemble_size_interval=(low, high))
    return replace(plan, safe_ensemble_size=high, note=note)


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
    return [f"{_POOR}: its dispersion is {dispersion:.3g}."]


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
        f"{_CONTRADICTED}: at n = {cells.hardness[i]:g}, K = {cells.members[i]:g} discovered "
        f"in {cells.discoveries[i]:g} of {cells.runs[i]:g} runs."
        for i in order[(bears & (cells.runs > 0))[order]][:1]
        if against[i]
    ]
