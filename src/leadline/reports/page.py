"""A report as files: one self-contained page, with its figures and tables beside it."""

import base64
from collections.abc import Callable
from importlib import resources
from typing import Any

import jinja2
from matplotlib.figure import Figure

from leadline.analysis.runs.counting import counted
from leadline.analysis.runs.standings import MOST_RIVAL_VARIANTS
from leadline.reports import style
from leadline.reports.answer import answer
from leadline.reports.content import Section
from leadline.reports.export import csv_bytes
from leadline.reports.latex import latex_table
from leadline.reports.sections.behaviour import diagnostics, exploration, learning
from leadline.reports.sections.comparison import comparison, discovery
from leadline.reports.sections.runs import accounts, omissions
from leadline.reports.sections.scaling import published, scaling
from leadline.reports.sections.tuning import tuning
from leadline.reports.summaries.summary import Summary
from leadline.reports.text import as_text

PAGE = "report.html"
MOST_PAGE_ROWS = 80
MOST_LATEX_ROWS = 2000


def sections_of(summary: Summary) -> list[Section]:
    """First come those on what the study varied: hardness, settings, or else agents."""
    values = summary.effects.groupby(["agent", "task", "setting", "measure"])["matched"].sum()
    if summary.depths and summary.scaling and max(f.cells for f in summary.scaling.fits) > 2:
        first = [scaling, published, discovery, learning, comparison, tuning]
    elif (values > (MOST_RIVAL_VARIANTS if len(summary.agents) > 1 else 1)).any():
        first = [tuning, learning, comparison, discovery, scaling, published]
    else:
        first = [learning, comparison, discovery, tuning, scaling, published]
    sections = [build(summary) for build in (*first, exploration, diagnostics, accounts)]
    return [section for section in sections if section.plots or section.tables]


class Figures(dict[str, Any]):
    def _repr_html_(self) -> str:
        return "".join(f"<p><code>{name}</code></p>{x._repr_html_()}" for name, x in self.items())


def draw_figures(summary: Summary) -> dict[str, Figure]:
    """The report's figures in its order, under the names of their files."""
    sections = sections_of(summary)
    with style.styled(summary.options.width, summary.options.height):
        return Figures((name, plot.draw()) for x in sections for name, plot in x.plots.items())


def report_files(
    summary: Summary, progress: Callable[[int, int], None], link: Callable[[str], str]
) -> dict[str, bytes]:
    """Each file's content by its name, the page last.

    `progress(done, total)` counts figures, and `link(name)` is where that file will be.
    """
    sections, files, images = sections_of(summary), {}, {}
    plots = {name: plot for section in sections for name, plot in section.plots.items()}
    for done, (name, plot) in enumerate(plots.items()):
        progress(done, len(plots))
        with style.styled(summary.options.width, summary.options.height):
            figure = plot.draw()
            for suffix in ("png", "pdf"):
                files[f"figures/{name}.{suffix}"] = style.render(figure, suffix)
        png = base64.b64encode(files[f"figures/{name}.png"]).decode()
        images[name] = {"png": png, "share": round(figure.get_figwidth() / style.WIDTH, 2)}
    for name, (*_, frame) in (pair for section in sections for pair in section.tables.items()):
        latex = latex_table(as_text(frame.head(MOST_LATEX_ROWS)))
        if len(frame) > MOST_LATEX_ROWS:
            latex += f"The first {MOST_LATEX_ROWS:,} of {len(frame):,} rows.\n"
        files |= {f"tables/{name}.csv": csv_bytes(frame), f"tables/{name}.tex": latex.encode()}

    template = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        summary=summary,
        answer=answer(summary),
        omissions=omissions(summary),
        sections=sections,
        images=images,
        as_text=as_text,
        most_rows=MOST_PAGE_ROWS,
        counted=counted,
        link=link,
    )
    return files | {PAGE: page.encode()}
