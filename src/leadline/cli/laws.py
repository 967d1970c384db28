"""Refined fits and plans, as text for people."""

from collections.abc import Sequence
from typing import Any

from typer import echo

from leadline.cli.printing import assumptions, fit_name, interval, number, table


def refined_details(fits: Sequence[Any]) -> None:
    """What follows the table that both laws share."""
    from leadline.analysis.laws.refined import PARAMETERS

    fitted = [fit for fit in fits if fit.psi is not None]
    if not fitted:
        return
    echo("\nP = (1 − (1 − ψⁿ)^(c·K^g)) × sigmoid((n₀ − n) / w)")
    parameters = [
        [fit_name(fit), symbol, value, getattr(fit, f"{name}_interval")]
        for fit in fitted
        for name, symbol in PARAMETERS.items()
        if (value := getattr(fit, name)) is not None
    ]
    table(["Agent", "Parameter", "Estimate", "95% interval"], parameters)
    rows = [
        [fit_name(fit), s.test, s.cells, s.law, number(s.mse, 5), number(s.deviance, 2)]
        for fit in fitted
        for s in fit.held_out
    ]
    if rows:
        echo()
        table(["Agent", "Held out", "Cells", "Law", "MSE", "Deviance per cell"], rows)


def plans(planned: Sequence[Any]) -> None:
    echo(f"To discover with probability {planned[0].probability} at n = {planned[0].hardness:g}:")
    for plan in planned:
        echo(f"\n{fit_name(plan)}, by the {plan.law} law")
        for line in filter(None, [*_answer(plan), *(f"Warning: {w}" for w in plan.warnings)]):
            echo(f"  {line}")
    assumptions(planned)


def credit() -> None:
    from leadline.analysis.laws.published import CREDIT

    echo(f"\nFrom the published DeepSea counts (preset scaling-study): {CREDIT}.")


def _answer(plan: Any) -> list[str]:
    low, safe = plan.ensemble_size_interval or (None, None)
    lines = []
    if plan.ensemble_size:
        span = f"{low:,} to {safe:,}" if safe else f"{low:,} or more"
        cost = _cost(plan.member_updates, plan.seconds)
        lines.append(f"K = {plan.ensemble_size:,} (95% interval {span}).{cost}")
    else:
        lines.append(plan.note)
    if safe:
        cost = _cost(plan.safe_member_updates, plan.safe_seconds)
        same = safe == plan.ensemble_size
        lines.append(f"K = {safe:,} suffices with 97.5% confidence.{'' if same else cost}")
    elif plan.ensemble_size:
        lines.append("No size is sure to suffice.")
    elif low:
        lines.append(f"The interval leaves open that some K of {low:,} or more suffices.")
    if plan.best_probability is not None and not safe:
        lines.append(
            f"The most that any ensemble reaches here is {plan.best_probability:.3f} "
            f"(95% interval {interval(plan.best_probability_interval, 3)})."
        )
        if plan.greatest_hardness:
            lines.append(
                f"With these settings and this budget, {plan.probability} is within reach up to "
                f"n = {plan.greatest_hardness:.3g}."
            )
    return [*lines, plan.note if plan.ensemble_size else ""]


def _cost(member_updates: int | None, seconds: float | None) -> str:
    if member_updates is None:
        return ""
    time = "" if seconds is None else f", about {seconds:,.{0 if seconds >= 10 else 1}f} s"
    return f" A run's whole budget is {member_updates:,} member-updates{time}."
