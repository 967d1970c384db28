"""What `reproduce` prints about each thesis."""

from typing import Any

from typer import echo

from leadline.analysis.laws import published
from leadline.cli import printing
from leadline.cli.printing import fit_name, table


def show(found: dict[str, Any]) -> None:
    echo()
    if "algorithms" in found:
        printing.sensitivities(found["algorithms"])
    if "experiments" in found:
        _show_bsuite(found)
    if "cells" in found:
        _show_check(found)
    if "fits" in found:
        rows = [
            [fit_name(ours), ours.cells, ours.psi, ours.psi_interval, their.psi, their.psi_interval]
            for ours, their in zip(found["fits"], found["published_fits"], strict=True)
        ]
        table(["Agent", "Cells", "Our ψ", "95% interval", "Published ψ", "95% interval"], rows)
        printing.fit_notes(found["fits"])
        echo(f"Both are fitted on the same cells. Published counts: {published.CREDIT}.")
    echo()


def _show_bsuite(found: dict[str, Any]) -> None:
    experiments = found["experiments"]
    rows = [[x.name, f"{x.settings} of {x.all_settings}", x.score] for x in experiments]
    table(["Experiment", "Settings", "Score"], [*rows, ["Mean", "", found["exploration_score"]]])
    if found["subset"]:
        echo("This is a subset of bsuite's settings. Do not compare it with published scores.")
    if diverged := sum(x.diverged for x in experiments):
        echo(f"{diverged} diverged, and count only for what they had solved or found by then.")


def _show_check(found: dict[str, Any]) -> None:
    ours, theirs = "{discoveries}/{runs}", "{published_discoveries}/{published_runs}"
    texts = "{agent}", "{ensemble_size}", "{hardness}", ours, theirs, "{p_value:.3f}"
    rows = [[text.format(**cell) for text in texts] for cell in found["cells"]]
    table(["Agent", "K", "n", "Ours", "Published", "Fisher's p"], rows)
    echo(
        f"The counts {'agree' if found['agrees'] else 'DO NOT agree'} within sampling error: "
        f"p = {found['worst_cell_p']:.2f} for the worst cell, {found['scatter_p']:.2f} for the "
        f"scatter over cells, and {found['shift_p']:.2f} for a common shift.\n"
    )
