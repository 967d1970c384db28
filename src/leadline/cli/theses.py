"""What `reproduce` prints about each thesis."""

from typing import Any

import pandas as pd
from typer import echo

from leadline.analysis.laws import published
from leadline.analysis.sensitivity.scores import sensitivity_of_runs
from leadline.analysis.stats.agreement import agreement
from leadline.cli import printing


def findings(thesis: str, runs: pd.DataFrame, check: bool) -> dict[str, Any]:
    if not runs["status"].isin(["finished", "stopped"]).any():
        return {}
    if thesis == "bayesian-dqn":
        return {"algorithms": sensitivity_of_runs(runs)}
    counts = published.comparable_counts(runs)
    pairs = published.same_cell_fits(counts)
    found: dict[str, Any] = {
        "fits": [ours for ours, _ in pairs],
        "published_fits": [p for _, p in pairs],
    }
    if check:
        cells = published.compare_with_published(counts)
        found |= {"cells": cells.to_dict("records"), **agreement(cells)._asdict()}
    return found


def show(found: dict[str, Any]) -> None:
    echo()
    if "algorithms" in found:
        printing.sensitivities(found["algorithms"])
    if "cells" in found:
        _show_check(found)
    if "fits" in found:
        printing.table(
            ["Agent", "Cells", "Our ψ", "95% interval", "Published ψ", "95% interval"],
            (
                [
                    *(printing.fit_name(ours), ours.cells),
                    *(printing.number(ours.psi, 3), printing.interval(ours.psi_interval, 3)),
                    *(printing.number(theirs.psi, 3), printing.interval(theirs.psi_interval, 3)),
                ]
                for ours, theirs in zip(found["fits"], found["published_fits"], strict=True)
            ),
        )
        echo(f"Both are fitted on the same cells. Published counts: {published.CREDIT}.")
    echo()


def _show_check(found: dict[str, Any]) -> None:
    printing.table(
        ["Agent", "K", "n", "Ours", "Published", "Fisher's p"],
        (
            [
                *(cell["agent"], cell["ensemble_size"], cell["hardness"]),
                f"{cell['discoveries']}/{cell['runs']}",
                f"{cell['published_discoveries']}/{cell['published_runs']}",
                printing.number(cell["p_value"], 3),
            ]
            for cell in found["cells"]
        ),
    )
    echo(
        f"The counts {'agree' if found['agrees'] else 'DO NOT agree'} within sampling error: "
        f"p = {found['worst_cell_p']:.2f} for the worst cell, {found['scatter_p']:.2f} for the "
        f"scatter over cells, and {found['shift_p']:.2f} for a common shift.\n"
    )
