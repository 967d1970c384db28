"""The errors that reach users as one message."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType

_LONGEST_MESSAGE = 2000


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and a way forward."""

    def __init__(self, message: str = "") -> None:
        # A message quotes what it was given, which can be of any length.
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[:300]} [...] {message[-300:]}"
        super().__init__(message)


class StoreError(OSError):
    """Results could not be written or read. Finished runs are unharmed."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = sorted(known)
    if not names:
        return InputError(f"Unknown {kind} {name!r}. There are none to choose from.")
    nearest = difflib.get_close_matches(name[:200], names, n=1, cutoff=0.0)[0]
    choices = f" Choose from: {', '.join(names)}." if 1 < len(names) <= 16 else ""
    return InputError(f"Unknown {kind} {name!r}. The nearest is {nearest!r}.{choices}")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """A module that one of Leadline's extras installs, or the error that says how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the {extra} extra ({error}). "
            f'Install it from Leadline\'s folder with: pip install ".[{extra}]"'
        ) from None
