"""The refined law beside the best-of-K law, for the section on scaling."""

import pandas as pd

from leadline.analysis.laws.held_out import EACH_SIZE, LARGEST_SIZES
from leadline.analysis.laws.law import BEST_OF_K, REFINED
from leadline.analysis.laws.refined import PARAMETERS, RefinedFit
from leadline.reports.content import Table, estimate, fields, number
from leadline.reports.summaries.scaling import Landscape

_LEFT_OUT = {EACH_SIZE: "each ensemble size in turn", LARGEST_SIZES: "the largest sizes"}


def refined_finding(refined: RefinedFit) -> str:
    """Sentences that follow the finding on the same group's best-of-K fit."""
    if refined.psi is None:
        return ""
    text = f"A refined law, in which members help each other, has R² {number(refined.r2, 2)}"
    if refined.ceiling is not None:
        ceiling = estimate(refined.ceiling, refined.ceiling_interval)
        text += f" and a depth ceiling at n = {ceiling}, where no ensemble does better than a half"
    errors = {(score.test, score.law): number(score.mse, 2) for score in refined.held_out}
    if tests := [test for test in _LEFT_OUT if (test, REFINED) in errors]:
        test = tests[-1]
        text += (
            f". With {_LEFT_OUT[test]} held out, its mean squared error is "
            f"{errors[test, REFINED]} against the best-of-K law's {errors[test, BEST_OF_K]}"
        )
    # The finding on the best-of-K law has already accounted for the runs.
    return f"{text}. {refined.note.removeprefix(' '.join(refined.remarks())).strip()}"


def law_tables(landscapes: list[Landscape]) -> list[Table]:
    """Nothing, unless some group identifies the refined law."""
    if all(own.refined.psi is None for own in landscapes):
        return []
    quality, parameters, held_out = [], [], []
    for own in landscapes:
        names, refined = fields(own.fit, "agent", "group"), own.refined
        quality += [
            names | fields(fit, "law", "r2", "dispersion", "mse", "note")
            for fit in (own.fit, refined)
        ]
        parameters += [
            names | {"parameter": symbol} | fields(refined, estimate=name)
            for name, symbol in PARAMETERS.items()
            if getattr(refined, name) is not None
        ]
        held_out += [
            names
            | {"held_out": score.test}
            | fields(score, "cells", "law", "mse", deviance_per_cell="deviance")
            for score in refined.held_out
        ]
    return [
        Table(
            "laws",
            "The two laws on the same cells",
            "Dispersion allows for the parameters fitted: one for the best-of-K law, and three for "
            "the refined law, or five with a ceiling.",
            pd.DataFrame(quality),
        ),
        Table(
            "held-out",
            "The two laws on held-out ensemble sizes",
            "Each law is refitted without the sizes that it then predicts: each in turn, and the "
            "largest third together. Lower is better.",
            pd.DataFrame(held_out),
        ),
        Table(
            "refined-law",
            "Parameters of the refined law",
            "P = (1 − (1 − ψⁿ)^(c·K^g)) × sigmoid((n₀ − n) / w). The last factor is a depth "
            "ceiling, and is left out unless the counts show one.",
            pd.DataFrame(parameters),
            folded=True,
        ),
    ]
