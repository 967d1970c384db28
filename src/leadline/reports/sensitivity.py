"""The performance-sensitivity plane of Adkins, Bowling and White."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from leadline.analysis.sensitivity.scores import Sensitivity
from leadline.errors import InputError, unknown
from leadline.reports import style
from leadline.reports.colours import agent_colours

FORMATS = (".pdf", ".png", ".svg")
MOST_ALGORITHMS = 16


def save_plane(results: Sequence[Sensitivity], path: Path, reference: str | None = None) -> Path:
    """Draws the plane to a PDF, PNG or SVG file. The reference is by default `dqn` or the first."""
    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot draw to {path}. End its name with {', '.join(FORMATS)}.")
    with style.styled():
        figure = plane(results, reference)
        try:
            style.save(figure, path)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def plane(
    results: Sequence[Sensitivity],
    reference: str | None = None,
    colours: style.Colours | None = None,
) -> Figure:
    placed = [result for result in results if result.sensitivity is not None]
    centre = _reference(results, placed, reference)
    drawn = [centre, *(result for result in placed if result is not centre)][:MOST_ALGORITHMS]
    colours = agent_colours((result.algorithm for result in drawn), settled=colours)
    figure = style.canvas(5.2, 4.2)
    panel = figure.subplots()
    entries = {}
    for index, result in enumerate(drawn):
        x, y = _place(result)
        colour, marker = colours[result.algorithm], style.MARKERS[index % len(style.MARKERS)]
        face = "white" if result.warning.startswith("Unreliable") else colour
        look: style.Look = {
            "color": colour,
            "marker": marker,
            "markerfacecolor": face,
            "markersize": 6,
        }
        across, up = (
            style.error_bars([value], *([bound] for bound in interval or (value, value)))
            for value, interval in (
                (x, result.sensitivity_interval),
                (y, result.per_environment_interval),
            )
        )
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


def _reference(
    results: Sequence[Sensitivity], placed: list[Sensitivity], name: str | None
) -> Sensitivity:
    if name is not None and name not in [result.algorithm for result in results]:
        raise unknown("reference algorithm", name, [result.algorithm for result in results])
    by_name = {result.algorithm: result for result in placed}
    if not placed or (name is not None and name not in by_name):
        raise InputError(
            "The plane needs a reference with a sensitivity. Run some of the same settings in "
            "every environment."
        )
    return by_name.get(name or "dqn", placed[0])


def _regions(panel: Axes, x: float, y: float) -> None:
    """Centres the plane on the reference. Along the diagonal, cross-environment scores tie."""
    left, bottom, right, top = panel.dataLim.extents
    reach = 1.3 * max(x - left, right - x, y - bottom, top - y) or 0.5
    regions = [
        ([(0, 0), (0, 1), (-1, 1), (-1, 0)], "#E3F3EC", (-0.5, 0.9), "Better and\nless sensitive"),
        ([(0, 0), (1, 1), (0, 1)], "#E6F0F8", (0.36, 0.9), "Gain exceeds\nadded sensitivity"),
        ([(0, 0), (1, 0), (1, 1)], "#FCF3DF", (0.74, 0.12), "Gain needs\nmore tuning"),
        (
            [(0, 0), (-1, 0), (-1, -1)],
            "#F2F2F2",
            (-0.7, -0.12),
            "Lower peak, better\nwithout retuning",
        ),
        ([(0, 0), (-1, -1), (1, -1), (1, 0)], "#FBEAE3", (0.4, -0.9), "Worse either way"),
    ]
    for corners, colour, (across, up), text in regions:
        xs, ys = zip(*((x + reach * a, y + reach * b) for a, b in corners), strict=True)
        panel.fill(xs, ys, facecolor=colour, edgecolor="white", zorder=0)
        place = (x + reach * across, y + reach * up)
        panel.text(*place, text, ha="center", va="center", color="#555555", size=6.5)
    panel.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach))
