"""MiniGrid's observations, whose bytes are categories and not shades. It imports no MiniGrid."""

from gymnasium import spaces

from leadline.errors import InputError

# A cell's object, colour and state. In a full view, the agent's own cell has its direction there.
CELL_CODES = (11, 6, 4)
_TILE_PIXELS = 8
_FEWEST_TILES = 3

MISSION_DROPPED = (
    "MiniGrid's mission text was dropped, so the agent sees only the cells and its direction. It "
    "cannot solve a task whose goal only the mission tells."
)


class Grid(spaces.Dict):
    """MiniGrid's space without its mission: an `image` of codes, and usually a `direction`."""


def has_mission(space: spaces.Dict) -> bool:
    bases = type(space.spaces.get("mission")).__mro__
    return any(x.__name__ == "MissionSpace" and "minigrid" in x.__module__ for x in bases)


def without_mission(space: spaces.Dict) -> Grid:
    parts = {key: part for key, part in space.spaces.items() if key != "mission"}
    if not (
        parts.keys() <= {"image", "direction", "action_mask"}
        and _holds_codes(parts.get("image"))
        and parts.get("direction", spaces.Discrete(4)) == spaces.Discrete(4)
    ):
        raise InputError(
            f"These MiniGrid observations, {parts}, are not its usual codes. Remove the mission "
            "with minigrid.wrappers:ImgObsWrapper or FilterObservation."
        )
    return Grid(sorted(parts.items()))


def _holds_codes(image: spaces.Space | None) -> bool:
    """A rendered view declares the same bytes, and differs only in being made of whole tiles."""
    if not (isinstance(image, spaces.Box) and image.dtype == "uint8" and image.shape[2:] == (3,)):
        return False
    sides = image.shape[:2]
    return not all(x % _TILE_PIXELS == 0 and x >= _FEWEST_TILES * _TILE_PIXELS for x in sides)
