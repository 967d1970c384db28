"""The look that all figures share."""

import base64
import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from leadline.analysis.runs.groups import value_text

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
AGENT_COLOURS = {
    "bootstrapped-dqn": BLUE,
    "prior-dqn": VERMILION,
    "bayesian-dqn": GREEN,
    "dqn": "#3B3B3B",
    "hyper-agent": "#CC79A7",
    "scout-dqn": "#6A3D9A",
    "neural-linear": "#56B4E9",
    "random": "#A0A0A0",
}
GREY = "#777777"
DASHES = ["-", "--", ":", "-."]

# The width of a page's text, in inches.
WIDTH = 7.0
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "figure.labelsize": 8,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.handlelength": 2.6,
    "hatch.linewidth": 0.4,
    "figure.dpi": 200,
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.06,
    "pdf.fonttype": 42,
    # A dollar sign in a user's text is not mathematics.
    "text.parse_math": False,
}

Colours = dict[str, str]
# Keyword arguments for Matplotlib.
Look = dict[str, Any]
_CHOSEN_SIZE: ContextVar[tuple[float | None, float | None]] = ContextVar(
    "size", default=(None, None)
)


@contextmanager
def styled(width: float | None = None, height: float | None = None) -> Iterator[None]:
    """Draws in our style, whatever the user's Matplotlib settings, and restores theirs."""
    token = _CHOSEN_SIZE.set((width, height))
    try:
        with mpl.style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            yield
    finally:
        _CHOSEN_SIZE.reset(token)


def room() -> float:
    """The width that a figure may take."""
    return _CHOSEN_SIZE.get()[0] or WIDTH


class Picture(Figure):
    """A notebook shows it as a picture, whether or not it has imported pyplot."""

    def _repr_html_(self) -> str:
        self.savefig(content := io.BytesIO(), format="png", dpi=200)
        png, width = base64.b64encode(content.getvalue()).decode(), 100 * self.get_figwidth()
        return f'<img src="data:image/png;base64,{png}" width="{width:.0f}">'


def canvas(width: float, height: float, rows: int = 1, least: float = 0) -> Figure:
    """A chosen size replaces this one, but for the `least` height that the figure's names need."""
    chosen_width, row_height = _CHOSEN_SIZE.get()
    height = max(row_height * rows, least) if row_height else height
    figure = Picture(figsize=(chosen_width or width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def panels(
    count: int, height: float = 2.2, abreast: int = 3, least: float = 0, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, with at most so many `abreast` in a page's width."""
    most = max(1, int(abreast * room() / WIDTH + 0.05))
    columns = 2 if (count, most) == (4, 3) else min(count, most)
    rows = math.ceil(count / columns)
    width, height = (WIDTH, height) if count > 1 else (5.0, max(height, least or 2.5))
    figure = canvas(width, 0.35 + height * rows, rows, least * rows)
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def label(text: str, width: int = 30, lines: int = 3) -> str:
    """Text short enough for a panel, without the prefixes of settings."""
    text = re.sub(r"(^|\(|, )(?:agent|env)\.", r"\1", text.replace("agent.ensemble_size=", "K="))
    text = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(text, width, max_lines=lines, placeholder="…", break_on_hyphens=False)


def title(panel: Axes, text: str) -> str:
    """A `label` as wide as the panel's share of its figure."""
    grid, figure = panel.get_gridspec(), panel.get_figure()
    assert grid and isinstance(figure, Figure)
    return label(text, int(13 * figure.get_figwidth() / grid.ncols), lines=4)


def y_label(figure: Figure, text: str) -> None:
    """One label for the y axes of all the panels."""
    text = label(text, int(12 * figure.get_figheight()), lines=2)
    if len(figure.axes) == 1:
        figure.axes[0].set_ylabel(text)
    else:
        figure.supylabel(text)


def legend_below(figure: Figure, entries: dict[str, Any]) -> None:
    """Adds a legend in as many columns as fit. The figure grows, unless its height is chosen."""
    characters = int(figure.get_figwidth() * 15)
    texts = [label(text, characters - 10, lines=2) for text in entries]
    columns = max(1, min(len(texts), characters // (max(map(len, texts)) + 8)))
    rows = math.ceil(len(texts) / columns)
    columns = math.ceil(len(texts) / rows)
    lines = rows * (1 + any("\n" in text for text in texts))
    height, needed = figure.get_figheight(), 0.1 + 0.16 * lines
    figure.set_figheight(max(height, needed + 1.1) if _CHOSEN_SIZE.get()[1] else height + needed)
    # Matplotlib 3.9 drops a name that starts with an underscore, unless it is given afterwards.
    blanks = [" "] * len(texts)
    legend = figure.legend([*entries.values()], blanks, loc="outside lower center", ncols=columns)
    for shown, text in zip(legend.get_texts(), texts, strict=True):
        shown.set_text(text)


def marker(index: int) -> str:
    return "osD^vP<>"[index % 8]


def error_bars(value: Any, low: Any, high: Any) -> np.ndarray:
    value, low, high = (np.asarray(column, dtype=float) for column in (value, low, high))
    return np.maximum(np.nan_to_num([value - low, high - value]), 0)


def compact(value: float, _position: float | None = None) -> str:
    """A tick label such as 250k or 1.5M."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}".replace("-", "−")
    return f"{value if abs(value) > 1e-15 else 0:g}".replace("-", "−")


def few_ticks(axis: Axis, whole: bool = False) -> None:
    axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=3))
    axis.set_major_formatter(compact)


def log_axis(axes: Axes, which: str) -> None:
    """Matplotlib's own labels for powers of ten are mathematics, which our style does not parse."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(compact)
    axis.set_minor_formatter(ticker.LogFormatter(minor_thresholds=(0.9, 0.2)))


def value_ticks(axis: Axis, values: Iterable[Any], most: int) -> None:
    texts = [label(value_text(value, 3), 10, lines=1) for value in values]
    every = math.ceil(len(texts) / most)
    axis.set_ticks(range(0, len(texts), every), texts[::every])


def value_axis(axes: Axes, values: Sequence[Any]) -> Callable[[Iterable], np.ndarray]:
    """Spaces a setting's values evenly along the x axis, and returns what gives their places."""
    distinct = {value_text(value, 17): value for value in values}
    if all(isinstance(value, int | float | np.number) for value in distinct.values()):
        distinct = dict(sorted(distinct.items(), key=lambda item: item[1]))
    value_ticks(axes.xaxis, distinct.values(), most=5)
    axes.set_xlim(-0.5, len(distinct) - 0.5)
    return lambda some: np.array([list(distinct).index(value_text(value, 17)) for value in some])


def render(figure: Figure, suffix: str) -> bytes:
    content, metadata = io.BytesIO(), {"CreationDate": None} if suffix == "pdf" else None
    figure.savefig(content, format=suffix, metadata=metadata)
    figure.set_layout_engine("none")  # Another format need not lay it out again.
    return content.getvalue()
