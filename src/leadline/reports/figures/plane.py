"""The performance-sensitivity plane of Adkins, Bowling and White."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from leadline.analysis.sensitivity.scores import Sensitivity
from leadline.errors import InputError, unknown
from leadline.reports import style
from leadline.reports.colours import agent_colours

MOST_ALGORITHMS = 16


def plane(
    results: Sequence[Sensitivity],
    reference: str | None = None,
    colours: style.Colours | None = None,
) -> Figure:
    """The reference is by default `dqn`, or else the first."""
    names = [result.algorithm for result in results]
    if reference is not None and reference not in names:
        raise unknown("reference algorithm", reference, names)
    placed = {result.algorithm: result for result in results if result.sensitivity is not None}
    if not placed or reference not in (None, *placed):
        raise InputError(
            "The plane needs a reference with a sensitivity. Run some of the same settings in "
            "every environment."
        )
    centre = placed.get(reference or "dqn") or next(iter(placed.values()))
    drawn = sorted(placed.values(), key=lambda result: result is not centre)[:MOST_ALGORITHMS]
    colours = agent_colours(placed) | (colours or {})
    figure = style.canvas(5.2, 4.2)
    panel = figure.subplots()
    entries = {}
    for index, result in enumerate(drawn):
        x, y = _place(result)
        colour = colours[result.algorithm]
        face = "white" if result.warning.startswith("Unreliable") else colour
        look: style.Look = {"color": colour, "marker": style.marker(index), "mfc": face, "ms": 6}
        across = style.error_bars(x, *result.sensitivity_interval or (x, x))[:, None]
        up = style.error_bars(y, *result.per_environment_interval or (y, y))[:, None]
        panel.errorbar(x, y, up, across, linewidth=0.9, zorder=3, **look)
        name = result.algorithm + (" (reference)" if result is centre else "")
        entries[name] = Line2D([], [], linestyle="", **look)
    _regions(panel, *_place(centre))
    panel.set(xlabel="Sensitivity", ylabel="Per-environment tuned score")
    if len(drawn) < len(placed):
        panel.set_title(f"The first {len(drawn)} of {len(placed):,} algorithms")
    style.legend_below(figure, entries)
    return figure


def _place(result: Sensitivity) -> tuple[float, float]:
    return result.sensitivity or 0.0, result.per_environment or 0.0


def _regions(panel: Axes, x: float, y: float) -> None:
    """Centres the plane on the reference. Along the diagonal, cross-environment scores tie."""
    left, bottom, right, top = panel.dataLim.extents
    reach = 1.3 * max(x - left, right - x, y - bottom, top - y) or 0.5
    regions = [
        ([(0, 0), (0, 1), (-1, 1), (-1, 0)], "#E3F3EC", (-0.5, 0.9), "Better and\nless sensitive"),
        ([(0, 0), (1, 1), (0, 1)], "#E6F0F8", (0.36, 0.9), "Gain exceeds\nadded sensitivity"),
        ([(0, 0), (1, 0), (1, 1)], "#FCF3DF", (0.74, 0.12), "Gain needs\nmore tuning"),
        ([(0, 0), (-1, 0), (-1, -1)], "#F2F2F2", (-0.7, -0.12), "Lower peak, better\nheld fixed"),
        ([(0, 0), (-1, -1), (1, -1), (1, 0)], "#FBEAE3", (0.4, -0.9), "Worse either way"),
    ]
    for corners, colour, (across, up), text in regions:
        xs, ys = zip(*((x + reach * a, y + reach * b) for a, b in corners), strict=True)
        panel.fill(xs, ys, facecolor=colour, edgecolor="white", zorder=0)
        place = (x + reach * across, y + reach * up)
        panel.text(*place, text, ha="center", va="center", color="#555555", size=6.5)
    panel.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach))
