"""Pictures of DeepSea and the cart-poles, for videos."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from leadline.envs.jax import bsuite_swingup, cartpole, swingup

_WIDTH, _CAPTION = 600, 40
_FINENESS = 2  # Pillow draws without antialiasing, so pictures are drawn larger and then shrunk.
_INK, _PAPER, _GOLD, _RED, _GREEN = "#1f2933", "#ffffff", "#f2b705", "#d9480f", "#b7e4c7"
_SHALLOW, _DEEP = np.array([190, 227, 248]), np.array([26, 82, 140])


def _canvas(height: int, caption: str) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (_WIDTH * _FINENESS, (height + _CAPTION) * _FINENESS), _PAPER)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(18 * _FINENESS)
    pen.text((12 * _FINENESS, (height + _CAPTION / 2) * _FINENESS), caption, _INK, font, "lm")
    return image, pen


def _disc(pen: ImageDraw.ImageDraw, centre: tuple[float, float], radius: float, fill: str) -> None:
    x, y = centre
    pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill)


def deep_sea(size: int, states: Sequence[int], caption: str) -> np.ndarray:
    """The reachable states, the treasure, and the diver at the end of its trail of `states`."""
    image, pen = _canvas(_WIDTH, caption)
    side = image.width / size
    for row in range(size):
        water = tuple((_SHALLOW + (_DEEP - _SHALLOW) * row / size).astype(int).tolist())
        pen.rectangle((0, row * side, (row + 1) * side, (row + 1) * side), water)
    for line in range(1, size) if side > 16 else ():
        pen.line((0, line * side, image.width, line * side), _PAPER, _FINENESS)
        pen.line((line * side, 0, line * side, image.width), _PAPER, _FINENESS)
    radius = max(0.28 * side, 5 * _FINENESS)
    corner = image.width - max(side, 3 * radius)
    pen.rectangle((corner, corner, image.width, image.width), _GOLD)
    # The state after the last step is not on the grid.
    trail = [((x % size + 0.5) * side, (x // size + 0.5) * side) for x in states if x < size**2]
    pen.line(trail, _RED, max(int(radius / 3), _FINENESS), "curve")
    _disc(pen, trail[-1], radius, _RED)
    return np.asarray(image.reduce(_FINENESS))


def cart_pole(env: Any, motion: np.ndarray, caption: str) -> np.ndarray:
    """The track, the cart and its pole. In a swing-up, green is where the pole's tip is wanted."""
    image, pen = _canvas(300, caption)
    scale, level = image.width / 8, 150 * _FINENESS  # Pixels to a metre, and the track's height.
    length = 2 * cartpole.HALF_LENGTH * scale * 1.5  # Longer than life, to be seen.

    def across(metres: float) -> float:
        return image.width / 2 + metres * scale

    track = cartpole.MAX_POSITION
    if isinstance(env, swingup.CartPoleSwingup):
        track, lowest = swingup.TRACK, 2 * env.hardness / swingup.LEVELS - 1
        pen.rectangle((0, level - 1.1 * length, image.width, level - lowest * length), _GREEN)
    elif isinstance(env, bsuite_swingup.BsuiteSwingup):
        track, lowest = bsuite_swingup.TRACK, env.hardness / bsuite_swingup.LEVELS
        top, bottom = level - 1.1 * length, level - lowest * length
        pen.rectangle((across(lowest - 1), top, across(1 - lowest), bottom), _GREEN)
    pen.line((across(-track), level, across(track), level), _INK, _FINENESS)
    for end in (across(-track), across(track)):
        pen.line((end, level - 0.15 * scale, end, level + 0.15 * scale), _INK, 2 * _FINENESS)
    x, angle = across(float(motion[0])), float(motion[2])
    cart = x - 0.35 * scale, level - 0.18 * scale, x + 0.35 * scale, level + 0.18 * scale
    pen.rounded_rectangle(cart, 0.06 * scale, _INK)
    tip = x + length * math.sin(angle), level - length * math.cos(angle)
    pen.line((x, level, *tip), _RED, int(0.09 * scale))
    _disc(pen, tip, 0.07 * scale, _RED)
    _disc(pen, (x, level), 0.06 * scale, _PAPER)
    return np.asarray(image.reduce(_FINENESS))
