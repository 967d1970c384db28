"""What a user may choose about a report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

from leadline.errors import InputError

WIDTHS, HEIGHTS = (2.5, 20), (1.5, 20)


@dataclass(frozen=True)
class Options:
    """`leadline.report` describes them."""

    agents: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    smoothing: float = 0.0
    width: float | None = None
    height: float | None = None

    @classmethod
    def checked(cls, agents: Any, labels: Any, smoothing: Any, width: Any, height: Any) -> Self:
        if not _between(smoothing, 0, 1):
            raise InputError(
                f"smoothing={smoothing!r} must be from 0 to 1. It is the share of a run to average "
                "over, such as 0.1."
            )
        for name, inches, (least, most) in (("width", width, WIDTHS), ("height", height, HEIGHTS)):
            if inches is not None and not _between(inches, least, most):
                raise InputError(f"{name}={inches!r} must be from {least} to {most}, in inches.")
        return cls(_names(agents), _labels(labels), smoothing, width, height)


def _between(value: Any, least: float, most: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most


def _names(agents: Any) -> tuple[str, ...]:
    if agents is None:
        return ()
    names = (
        tuple(agents) if isinstance(agents, Iterable) and not isinstance(agents, str) else (agents,)
    )
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"agents={agents!r} must be a list of names, such as ['dqn', 'prior-dqn']."
        )
    return names


def _labels(labels: Any) -> dict[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping) or not all(
        isinstance(text, str) for pair in labels.items() for text in pair
    ):
        raise InputError(f"labels={labels!r} must map names to texts, such as {{'dqn': 'DQN'}}.")
    for name, text in labels.items():
        # Undecodable bytes in a command's arguments arrive as surrogates, which no file can hold.
        if not text.strip() or any("\ud800" <= character <= "\udfff" for character in text):
            raise InputError(f"The label {text!r} for {name!r} is no text to show. Give it one.")
    return dict(labels)
