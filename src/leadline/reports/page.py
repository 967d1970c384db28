"""Writing a report: one self-contained page, with its figures and tables as files beside it."""

import base64
import shutil
import tempfile
from collections.abc import Callable
from importlib import resources
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from leadline.analysis.runs.counting import counted
from leadline.analysis.stats.bands import CurveSource
from leadline.errors import StoreError
from leadline.reports import style
from leadline.reports.answer import answer
from leadline.reports.content import Plot, Table
from leadline.reports.export import write_csv
from leadline.reports.latex import latex_table
from leadline.reports.options import Options
from leadline.reports.outline import sections_of
from leadline.reports.sections.runs import warnings
from leadline.reports.summaries.summary import Summary
from leadline.reports.tables import as_text

PAGE = "report.html"
# Lists the files of the last report, so that the next removes those and none of the user's.
MANIFEST = ".report-files"
MOST_PAGE_ROWS = 80
MOST_LATEX_ROWS = 2000


def write_report(
    folder: Path,
    runs: pd.DataFrame,
    curves: CurveSource,
    progress: Callable[[int, int], None] | None = None,
    options: Options | None = None,
) -> Path:
    """Writes `report.html`, `figures/` and `tables/` in `folder`, and returns the page's path.

    `progress(done, total)` is called as figures are drawn. An earlier report stays as it was
    until the new one is complete.
    """
    folder = Path(folder)
    summary = Summary(runs, curves, options)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".report-") as draft:
            _write(Path(draft), summary, progress or (lambda done, total: None))
            _publish(Path(draft), folder)
    except OSError as error:
        raise StoreError(f"Cannot write the report in {folder}: {error.strerror}.") from error
    return folder / PAGE


def draw_figures(runs: pd.DataFrame, curves: CurveSource, options: Options) -> dict[str, Figure]:
    """The report's figures in its order, under the names of their files."""
    sections = sections_of(Summary(runs, curves, options))
    with style.styled(options.width, options.height):
        return {plot.name: plot.draw() for section in sections for plot in section.plots}


def _write(folder: Path, summary: Summary, progress: Callable[[int, int], None]) -> None:
    sections = sections_of(summary)
    plots = [plot for section in sections for plot in section.plots]
    tables = [table for section in sections for table in section.tables]
    (folder / "figures").mkdir()
    (folder / "tables").mkdir()
    images = {}
    for done, plot in enumerate(plots):
        progress(done, len(plots))
        images[plot.name] = _write_plot(folder / "figures", plot, summary.options)
    for table in tables:
        _write_table(folder / "tables", table)

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        summary=summary,
        answer=answer(summary),
        warnings=warnings(summary),
        sections=sections,
        images=images,
        texts={table.name: as_text(table.frame.head(MOST_PAGE_ROWS)) for table in tables},
        counted=counted,
    )
    (folder / PAGE).write_text(page, encoding="utf-8")
    progress(len(plots), len(plots))


def _write_plot(folder: Path, plot: Plot, options: Options) -> dict:
    png = folder / f"{plot.name}.png"
    with style.styled(options.width, options.height):
        figure = plot.draw()
        style.save(figure, png, png.with_suffix(".pdf"))
    share = figure.get_figwidth() / style.WIDTH
    return {"png": base64.b64encode(png.read_bytes()).decode(), "share": round(share, 2)}


def _write_table(folder: Path, table: Table) -> None:
    write_csv(table.frame, folder / f"{table.name}.csv")
    text = as_text(table.frame.head(MOST_LATEX_ROWS))
    latex = latex_table(text)
    if len(text.rows) < len(table.frame):
        latex += f"The first {len(text.rows):,} of {len(table.frame):,} rows.\n"
    (folder / f"{table.name}.tex").write_text(latex, encoding="utf-8")


def _publish(draft: Path, folder: Path) -> None:
    def files(root: Path) -> dict[str, Path]:
        found = [*root.glob("figures/*"), *root.glob("tables/*")]
        return {path.relative_to(root).as_posix(): path for path in sorted(found)}

    new, manifest = files(draft), folder / MANIFEST
    earlier = manifest.read_text("utf-8", "replace").splitlines() if manifest.exists() else []
    for name, path in files(folder).items():
        if name in earlier and name not in new:
            path.unlink(missing_ok=True)
    manifest.write_text("\n".join(new), encoding="utf-8")
    for name in [*new, PAGE]:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.move(draft / name, folder / name)
