"""The two theses and bsuite's exploration score, as study files that ship with the package."""

import dataclasses
import json
import os
import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from leadline.analysis.laws import published
from leadline.analysis.laws.published import agreement
from leadline.analysis.sensitivity.scores import sensitivity_of_runs
from leadline.errors import InputError, unknown
from leadline.studies import bsuite_scores
from leadline.studies.results import Results

BSUITE = "bsuite-exploration"
THESES = ("scaling-law", "bayesian-dqn", BSUITE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reproduction(Results):
    """The results of a thesis's study, and the page that reports them."""

    report: Path
    _thesis: str
    _check: bool

    def __post_init__(self) -> None:
        if self._thesis == BSUITE:  # The share of all DeepSeas solved is none of its scores.
            object.__setattr__(self, "bsuite_score", None)

    def findings(self) -> dict[str, Any]:
        """Bayesian DQN's sensitivity scores, or our fits of the scaling law and the published ones.

        A check adds each cell's counts, and whether the whole `agrees` with the published counts.
        bsuite's gives its three `experiments`, and their mean as `exploration_score`.
        """
        runs = self.table()
        if self._thesis == BSUITE:
            return bsuite_scores.findings(runs)
        if not runs["status"].isin(["finished", "stopped"]).any():
            return {}
        if self._thesis == "bayesian-dqn":
            return {"algorithms": sensitivity_of_runs(runs)}
        counts = published.comparable_counts(runs)
        pairs = published.same_cell_fits(counts)
        found = {"fits": [ours for ours, _ in pairs], "published_fits": [p for _, p in pairs]}
        if not self._check:
            return found
        cells = published.compare_with_published(counts)
        return found | {"cells": cells.to_dict("records"), **agreement(cells)._asdict()}


def variant_for(quick: bool, check: bool) -> str:
    if quick and check:
        raise InputError("--quick and --check are different studies. Give one of them.")
    return "quick" if quick else "check" if check else ""


def study_text(thesis: str, variant: str = "", agent: str | None = None) -> str:
    """`variant` is empty for the whole study, or "quick", or for the scaling law "check"."""
    if thesis not in THESES:
        raise unknown("thesis", thesis, THESES)
    name = f"{thesis}-{variant}" if variant else thesis
    file = resources.files(__package__) / "recipes" / f"{name}.toml"
    if not file.is_file():
        raise InputError(f"{thesis} has no --{variant}.")
    text = file.read_text(encoding="utf-8")
    if agent is None:
        return text
    if thesis != BSUITE:
        raise InputError(f"{thesis} has its own agents. Leave out --agent.")
    return text.replace(json.dumps(tomllib.loads(text)["agent"]), json.dumps(agent), 1)


def study_for(
    thesis: str,
    variant: str,
    mnist: str | os.PathLike[str] | None,
    seeds: int | None = None,
    agent: str | type | None = None,
) -> tuple[dict[str, Any], list[str]]:
    """The study, and a sentence for each way in which it is less than the thesis's."""
    study = tomllib.loads(study_text(thesis, variant, None if agent is None else str(agent)))
    notes: list[str] = []
    if agent is not None:
        study["agent"] = [agent]
    if seeds is not None:
        if not (isinstance(seeds, int) and 1 <= seeds <= study["seeds"]):
            raise InputError(
                f"seeds={seeds!r} must be from 1 to this study's {study['seeds']}. For more, edit "
                f"the file that `leadline reproduce {thesis} --show` prints."
            )
        if seeds < study["seeds"]:
            notes.append(f"Reduced from {study['seeds']} seeds to {seeds}.")
        for table in [study, *study.get("part", ())]:
            if "seeds" in table:
                table["seeds"] = min(table["seeds"], seeds)
    if mnist is not None and thesis != "bayesian-dqn":
        raise InputError(f"{thesis} uses no MNIST. Leave out --mnist.")
    if variant == "quick" and thesis == BSUITE:
        notes.append("Only a few settings are run, so the scores are not bsuite's.")
    if variant == "quick" and thesis == "bayesian-dqn":
        notes.append("Runs are shorter than the thesis's, and only forgetting and ε vary.")
        notes.append("Left out DeepSea 20: its goal takes most of a million steps to find.")
        if mnist is None:
            study["part"] = [part for part in study["part"] if not _digits(part)]
            notes.append("Left out MNIST: a quick run downloads nothing. --mnist FOLDER adds it.")
    if mnist is not None:
        for table in [study, *study["part"]]:
            for env in _digits(table):
                env["path"] = os.fspath(mnist)
    return study, notes


def _digits(table: dict[str, Any]) -> list[dict[str, Any]]:
    return [env for env in table.get("env", ()) if env["name"] == "mnist"]
