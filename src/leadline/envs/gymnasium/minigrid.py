"""MiniGrid's observations, whose bytes are categories and not shades. It imports no MiniGrid."""

import re
from typing import Any

from gymnasium import spaces

from leadline.errors import InputError

# A cell's object, colour and state. In a full view, the agent's own cell has its direction there.
CELL_CODES = (11, 6, 4)
_TILE_PIXELS = 8
_FEWEST_TILES = 3
_FILTER = 'FilterObservation{"filter_keys": ["image", "direction"]}'


class Grid(spaces.Dict):
    """MiniGrid's space: an `image` of codes, usually a `direction`, and a `mission` that varies."""


class Mission(spaces.MultiDiscrete):
    """The `words` that can vary in a mission, numbered from 1 in the order in which they come."""

    def __init__(self, words: list[str], length: int) -> None:
        super().__init__([len(words) + 1] * length)
        self.words = words

    def encode(self, text: str) -> list[int]:
        codes = [self.words.index(word) + 1 for word in _words(text) if word in self.words]
        return codes + [0] * (len(self.nvec) - len(codes))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def has_mission(space: spaces.Dict) -> bool:
    bases = type(space.spaces.get("mission")).__mro__
    return any(x.__name__ == "MissionSpace" and "minigrid" in x.__module__ for x in bases)


def as_grid(space: spaces.Dict) -> Grid:
    parts: dict[str, Any] = dict(space.spaces)
    mission = parts.pop("mission", None)
    if not (
        parts.keys() <= {"image", "direction", "action_mask"}
        and (_holds_codes(parts.get("image")) or is_symbolic(parts.get("image")))
        and parts.get("direction", spaces.Discrete(4)) == spaces.Discrete(4)
    ):
        raise InputError(
            f"These MiniGrid observations, {', '.join(parts)}, are not its usual codes. Remove the "
            f"mission with {_FILTER}, or keep only a picture with minigrid.wrappers:ImgObsWrapper."
        )
    if choices := getattr(mission, "ordered_placeholders", None):
        longest = mission.mission_func(*(max(x, key=lambda x: len(_words(x))) for x in choices))
        words = sorted({word for texts in choices for text in texts for word in _words(text)})
        parts["mission"] = Mission(words, len(_words(longest)))
    elif isinstance(mission, Mission):
        parts["mission"] = mission
    elif type(mission).__name__ == "BabyAIMissionSpace":
        raise InputError(
            "This task's mission is free text, which the agent cannot read. Number its words with "
            f"minigrid.wrappers:DictObservationSpaceWrapper, or drop it with {_FILTER}."
        )
    return Grid(sorted(parts.items()))


def is_symbolic(image: spaces.Space | None) -> bool:
    """Whether each cell is x, y and an object, or -1 for none, as under `SymbolicObsWrapper`."""
    return isinstance(image, spaces.Box) and image.shape[2:] == (3,) and image.low.min() == -1


def _holds_codes(image: spaces.Space | None) -> bool:
    """A rendered view declares the same bytes, and differs only in being made of whole tiles."""
    if not (isinstance(image, spaces.Box) and image.dtype == "uint8" and image.shape[2:] == (3,)):
        return False
    sides = image.shape[:2]
    return not all(x % _TILE_PIXELS == 0 and x >= _FEWEST_TILES * _TILE_PIXELS for x in sides)
