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
    thesis: str, variant: str, mnist: str | os.PathLike[str] | None
) -> tuple[dict[str, Any], list[str]]:
    """The study, and a sentence for each way in which it is less than the thesis's."""
    study = tomllib.loads(study_text(thesis, variant))
    notes: list[str] = []
    if thesis == "scaling-law":
        if mnist is not None:
            raise InputError("The scaling law uses only DeepSea. Leave out --mnist.")
        return study, notes
    (digits,) = (env for env in study["env"] if env["name"] == "mnist")
    if mnist is not None:
        digits["path"] = os.fspath(mnist)
    if variant == "quick":
        notes.append(
            f"Each run has {study['steps']:,} steps, and only forgetting and dqn's final ε vary."
        )
        notes.append(
            "Left out DeepSea 20: the thesis needed a million steps to see its goal at all."
        )
        if mnist is None:
            study["env"].remove(digits)
            notes.append("Left out MNIST: a quick run downloads nothing. --mnist FOLDER adds it.")
    return study, notes


def default_store(thesis: str) -> str:
    return f"leadline-{thesis}"
