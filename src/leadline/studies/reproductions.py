"""The two theses, as study files that ship with the package."""

import os
import tomllib
from importlib import resources
from typing import Any

from leadline.errors import InputError, unknown

THESES = ("scaling-law", "bayesian-dqn")


def study_text(thesis: str, variant: str = "") -> str:
    """`variant` is empty for the whole study, or "quick", or for the scaling law "check"."""
    if thesis not in THESES:
        raise unknown("thesis", thesis, THESES)
    name = f"{thesis}-{variant}" if variant else thesis
    file = resources.files(__package__) / "recipes" / f"{name}.toml"
    if not file.is_file():
        raise InputError(f"{thesis} has no --{variant}.")
    return file.read_text(encoding="utf-8")


def study_for(
    thesis: str, variant: str, mnist: str | os.PathLike[str] | None, seeds: int | None = None
) -> tuple[dict[str, Any], list[str]]:
    """The study, and a sentence for each way in which it is less than the thesis's."""
    study = tomllib.loads(study_text(thesis, variant))
    notes: list[str] = []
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
    if thesis == "scaling-law":
        if mnist is not None:
            raise InputError("The scaling law uses only DeepSea. Leave out --mnist.")
        return study, notes
    if variant == "quick":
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


def default_store(thesis: str) -> str:
    return f"leadline-{thesis}"
