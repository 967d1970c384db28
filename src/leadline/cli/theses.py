"""What `reproduce` prints about each thesis."""

from typing import Any

from typer import echo

from leadline.analysis.laws import published
from leadline.cli import printing


def show(found: dict[str, Any]) -> None:
    echo()
    if "algorithms" in found:
        printing.sensitivities(found["algorithms"])
    if "experiments" in found:
        _show_bsuite(found)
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
        printing.fit_notes(found["fits"])
        echo(f"Both are fitted on the same cells. Published counts: {published.CREDIT}.")
    echo()


def _show_bsuite(found: dict[str, Any]) -> None:
    experiments = found["experiments"]
    rows = [
        [x.name, f"{x.settings} of {x.all_settings}", printing.number(x.score, 3)]
        for x in experiments
    ]
    mean = ["Mean", "", printing.number(found["exploration_score"], 3)]
    printing.table(["Experiment", "Settings", "Score"], [*rows, mean])
    if found["subset"]:
        echo("This is a subset of bsuite's settings. Do not compare it with published scores.")
    if diverged := sum(x.diverged for x in experiments):
        echo(f"{diverged} diverged, and count only for what they had solved or found by then.")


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
