"""Results as text for people, or as JSON for programs."""

import dataclasses
import datetime
import json
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from typer import echo

_MOST_AGENTS_LISTED = 10


def fields(result: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(result).items() if not name.startswith("_")}


def show(as_text: Callable[[Any], None], result: Any, wants_json: bool, **more: Any) -> None:
    as_json(fields(result) | more) if wants_json else as_text(result)


def as_json(value: Any) -> None:
    def plain(thing: Any) -> Any:
        if dataclasses.is_dataclass(thing):
            return fields(thing)
        return thing.item() if hasattr(thing, "item") else str(thing)

    echo(json.dumps(value, default=plain, allow_nan=False))


def number(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def interval(bounds: tuple[float, ...] | None, digits: int = 4) -> str:
    return "-" if bounds is None else " to ".join(number(bound, digits) for bound in bounds)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], digits: int = 3) -> None:
    """Columns are never cut to fit, so the output is the same in a terminal and in a pipe."""

    def text(value: Any) -> str:
        if isinstance(value, tuple):
            return interval(value, digits)
        return number(value, digits) if isinstance(value, float | None) else str(value)

    lines = [list(header), *(list(map(text, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _raw_return(result: Any) -> None:
    if result.raw_return is not None:
        echo(f"Mean raw return {result.raw_return:.4g}, as RecordEpisodeStatistics reports it.")


def results(done: Any) -> None:
    found = f"{done.discovered:,} discovered" if done.success_defined else "success undefined"
    echo(
        f"{done.runs:,} runs on the {done.engine} engine: {done.reused:,} reused, "
        f"{found}, {done.diverged:,} diverged."
    )
    if done.final_reward_per_step is not None:
        mean, last = done.mean_reward_per_step, done.final_reward_per_step
        echo(f"Mean reward per step {mean:.4g}; over the last tenth, {last:.4g}.")
    elif done.score is not None:
        final = "-" if done.final_return is None else f"{done.final_return:.4g}"
        echo(f"Mean return {done.score:.4g}; over the last tenth, {final}.")
    _raw_return(done)
    if done.final_greedy_reward_per_step is not None:
        echo(f"Mean greedy reward per step at the end {done.final_greedy_reward_per_step:.4g}.")
    elif done.final_greedy_return is not None:
        echo(f"Mean greedy return at the end {done.final_greedy_return:.4g}.")
    if done.best_greedy_return is not None:
        echo(
            f"Mean greedy return of the best agents {done.best_greedy_return:.4g}, on new episodes."
        )
    if done.reached:
        echo(
            f"{done.reached:,} reached the return, with {done.confirmed_return:.4g} on fresh "
            f"episodes, after a mean of {done.steps_to_return:,.0f} steps and "
            f"{done.seconds_to_return:.1f} s of training and checks."
        )
    if done.learnt is not None:
        after = f", after a mean of {done.episodes_to_learn:,.0f} episodes" if done.learnt else ""
        echo(f"{done.learnt:,} learnt{after}.")
    if done.bsuite_score is not None:
        echo(f"bsuite score {done.bsuite_score:.3f}.")
    if done.env_steps:
        echo(
            f"Trained {done.env_steps:,} steps and {done.member_updates:,} member-updates "
            f"in {done.train_seconds:.1f} s, or {done.wall_seconds:.1f} s in all."
        )
    for label, paths in (("Agent", done.agents), ("Best agent", done.best_agents)):
        for path in paths[:_MOST_AGENTS_LISTED]:
            echo(f"{label}: {path}")
        if len(paths) > _MOST_AGENTS_LISTED:
            echo(f"and {len(paths) - _MOST_AGENTS_LISTED:,} more agents beside them.")
    for note in done.notes:
        echo(f"Note: {note}")
    echo(f"Store: {done.store}")


def estimate(cost: Any) -> None:
    echo(f"{cost.runs:,} runs: {cost.reused:,} already stored, {cost.to_do:,} to do.")
    if cost.more_at_most:
        echo(f"The search will choose more as results come in: at most {cost.more_at_most:,}.")
    if cost.to_do:
        time = datetime.timedelta(seconds=round(cost.seconds))
        echo(
            f"Roughly {time} and {cost.memory_bytes / 1e9:.1f} GB, with {cost.workers} workers on "
            f"the {cost.engine} engine, compilation included, if every run uses its whole budget."
        )
    for note in cost.notes:
        echo(f"Note: {note}")


def imported(done: Any) -> None:
    echo(f"Runs added to {done.store}: {done.added:,}. Already there: {done.already_stored:,}.")
    for note in done.notes:
        echo(f"Note: {note}")


def fit_name(fit: Any) -> str:
    return f"{fit.agent or 'all'} ({fit.group})" if fit.group else fit.agent or "all"


def fits(fitted: Sequence[Any]) -> None:
    rows = [
        [fit_name(fit), fit.cells, fit.psi, fit.psi_interval, fit.r2, fit.dispersion, fit.mse]
        for fit in fitted
    ]
    table(["Agent", "Cells", "ψ", "95% interval", "R²", "Dispersion", "MSE"], rows, digits=4)
    fit_notes(fitted)


def fit_notes(fitted: Sequence[Any]) -> None:
    for fit in fitted:
        if fit.note:
            echo(f"{fit_name(fit)}: {fit.note}")
    assumptions(fitted)


def assumptions(results: Sequence[Any]) -> None:
    for assumption in dict.fromkeys(result.assumption for result in results if result.assumption):
        echo(assumption)


def sensitivities(scores: Sequence[Any]) -> None:
    header = ["Algorithm", "Per-environment", "Cross-environment", "Sensitivity", "95% interval"]
    columns = attrgetter("algorithm", "per_environment", "cross_environment", "sensitivity")
    shared = "{0.shared_settings} of {0.settings}"
    rows = [
        [*columns(s), interval(s.sensitivity_interval, 3), s.dimensionality, shared.format(s)]
        for s in scores
    ]
    table([*header, "Dimensionality", "Shared settings"], rows, digits=6)
    for score in scores:
        if score.warning:
            echo(f"{score.algorithm}: {score.warning}")


def evaluation(result: Any) -> None:
    score, ends = result.score, interval(result.score_interval, 3)
    if result.reward_per_step is not None:
        echo(f"Mean reward per step {result.reward_per_step:.4g}.")
    else:
        echo(f"Mean return {score:.4g} over {result.episodes:,} episodes (95% interval {ends}).")
    _raw_return(result)
    if result.success_rate:
        echo(f"It found the goal in {result.success_rate:.0%} of them.")
    for note in result.notes:
        echo(f"Note: {note}")
    if result.video:
        echo(f"Video: {result.video}")


def _typed(value: Any) -> str:
    """A value as it would be given to --set."""
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "-"
    if isinstance(value, bool):
        return str(value).lower()
    return "-" if value in (None, "") else str(value)


def catalogue(described: dict[str, Any]) -> None:
    if "name" not in described:
        for kind, entries in described.items():
            table([kind.capitalize(), ""], ((f"  {k}", v) for k, v in entries.items()))
            echo()
        return echo("`leadline list NAME` shows the settings of one.")
    echo(f"{described['name']}: {described['summary']}\n")
    if "settings" in described:
        rows = ([s["name"], _typed(s["default"]), s["meaning"]] for s in described["settings"])
        return table(["Setting", "Default", "Meaning"], rows)
    cases = described["values"]
    names = dict.fromkeys(name for values in cases.values() for name in values)
    table(["Setting", *cases], ([n, *(_typed(v.get(n)) for v in cases.values())] for n in names))
