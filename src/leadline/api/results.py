"""Functions that read and analyse results. Only the export of a policy needs JAX."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from leadline.analysis.laws.law import BEST_OF_K, LAWS, Fit, fit_law
from leadline.analysis.laws.planning import Plan, plan_ensembles
from leadline.analysis.laws.published import published_cost, published_counts, with_cause_of_ceiling
from leadline.analysis.laws.refined import fit_refined
from leadline.analysis.laws.run_cost import stored_cost, table_cost
from leadline.analysis.runs.cells import cell_counts, cell_runs
from leadline.analysis.runs.table import distinct_columns
from leadline.analysis.sensitivity.scores import Sensitivity, score_sensitivity, sensitivity_of_runs
from leadline.api import tidy
from leadline.errors import InputError, import_extra, unknown
from leadline.records.run import ENSEMBLE_SIZE
from leadline.records.tabular import Rows
from leadline.reports.export import csv_bytes
from leadline.store.curve_table import curve_table
from leadline.store.files import output_path, write_atomically
from leadline.store.folder import Store
from leadline.store.report_files import ReportFolder
from leadline.tables.reader import read_table
from leadline.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leadline.reports.summaries.summary import Summary

PathLike = str | os.PathLike[str]
Source: TypeAlias = PathLike | pd.DataFrame
Names = Sequence[str] | None


def load(store: PathLike) -> pd.DataFrame:
    """A store's runs, one per row, with a column for each setting and metric."""
    return distinct_columns(Store.existing(store).table())


def load_curves(store: PathLike) -> pd.DataFrame:
    """A store's curves, with a row for each `value` of each `curve` at each `step`.

    Each row also has its run's `run_id`, `config_id`, `agent`, `env` and `seed`, and the settings
    that vary.
    """
    opened = Store.existing(store)
    runs = opened.table()
    return curve_table(runs, opened.curves(list(runs["run_id"])))


def _open(source: Source, columns: Names) -> pd.DataFrame | Table:
    """The table of runs if `source` is a store, or came from one. Otherwise the user's table."""
    is_store = not isinstance(source, pd.DataFrame) and Path(source).expanduser().is_dir()
    if columns and (is_store or isinstance(source, pd.DataFrame)):
        raise InputError("--columns is for a text file that has no header. Leave it out.")
    if isinstance(source, pd.DataFrame):
        return source if "config_id" in source else Table.from_frame(source)
    if is_store:
        return load(source)
    names = columns.split(",") if isinstance(columns, str) else columns or ()
    table = read_table(source, [name.strip() for name in names])
    return tidy.exported_runs(table) if table.has("config_id") else table


def _counts(opened: pd.DataFrame | Table | None, law: str | None) -> pd.DataFrame:
    if law not in (None, *LAWS):
        raise unknown("law", str(law), LAWS)
    if opened is None:
        return published_counts()
    counts = tidy.counts(opened) if isinstance(opened, Table) else cell_counts(opened)
    if counts.empty:
        raise InputError("There is nothing to fit: no run is on an environment with a hardness.")
    return counts


def fit(source: Source | None = None, *, law: str = BEST_OF_K, columns: Names = None) -> list[Fit]:
    """Fits a scaling law to each group of a store's runs, or of a table of counts.

    "best-of-k" is P = 1 − (1 − ψⁿ)^K. "refined" adds cooperation among members and a depth
    ceiling. With no `source`, it fits the published counts of Knyazhitskiy (2025).
    `columns` names those of a file that has no header.
    """
    counts = _counts(None if source is None else _open(source, columns), law)
    return Rows(fit_law(counts) if law == BEST_OF_K else fit_refined(counts))


def plan(
    source: Source | None = None,
    *,
    hardness: float,
    probability: float = 0.9,
    law: str | None = None,
    columns: Names = None,
) -> list[Plan]:
    """For each group, the smallest ensemble that discovers with `probability` at `hardness`.

    `source` is as for `fit`. The law is by default the refined one, where the counts identify it.
    """
    if not (isinstance(hardness, Real) and 0 < hardness < 1e15):
        raise InputError(f"hardness={hardness!r} must be a number above 0 and below 1e15.")
    if not (isinstance(probability, Real) and 0 < probability < 1):
        raise InputError(
            f"probability={probability!r} must be above 0 and below 1, such as 0.9 for 90%."
        )
    opened = None if source is None else _open(source, columns)
    planned = partial(
        plan_ensembles, _counts(opened, law), float(hardness), float(probability), law
    )
    if opened is None:
        return Rows(map(with_cause_of_ceiling, planned(published_cost)))
    if not isinstance(opened, pd.DataFrame):
        return Rows(planned(table_cost))
    lone = opened["agent"][opened.reindex(columns=[ENSEMBLE_SIZE])[ENSEMBLE_SIZE].isna()]
    return Rows(planned(partial(stored_cost, cell_runs(opened)), set(lone)))


def sensitivity(
    source: Source,
    *,
    algorithm: str | None = None,
    environment: str | None = None,
    score: str = "score",
    hyperparameters: Sequence[str] | None = None,
    seed_column: str | None = None,
    normalised: bool = False,
    plot: PathLike | None = None,
    reference: str | None = None,
    columns: Names = None,
) -> list[Sensitivity]:
    """Scores how much each algorithm depends on tuning for each environment.

    For a table, the arguments name its columns. A store needs none of them. `plot` is a file in
    which to draw the performance-sensitivity plane, centred on the algorithm `reference`.
    """
    opened = _open(source, columns)
    if isinstance(hyperparameters, str):
        hyperparameters = [name.strip() for name in hyperparameters.split(",")]
    if isinstance(opened, Table):
        rows, settings = tidy.scores(
            opened, algorithm, environment, score, hyperparameters, seed_column
        )
        tuned = dict.fromkeys(rows["algorithm"], tuple(settings))
        scores = score_sensitivity(rows, settings, tuned, normalised)
    elif algorithm or environment or seed_column or normalised:
        raise InputError("For Leadline's own runs, give only the score and the hyperparameters.")
    else:
        scores = sensitivity_of_runs(opened, hyperparameters, score)
    if plot is not None:
        from leadline.reports import style
        from leadline.reports.figures.plane import plane

        path = output_path(plot, ".pdf", ".png", ".svg")
        with style.styled():
            write_atomically(path, style.render(plane(scores, reference), path.suffix[1:].lower()))
    return Rows(scores)


def report(
    store: PathLike,
    *,
    agents: Names = None,
    labels: Mapping[str, str] | None = None,
    smoothing: float = 0.0,
    width: float | None = None,
    height: float | None = None,
    progress: bool = True,
) -> Path:
    """Writes `report.html`, with its figures and tables, in the store. Returns the page's path.

    `agents` are the agents or variants to show, by default all. `labels` gives the text to show for
    an agent, a variant, an environment or a task. Curves are averaged over a window of the share
    `smoothing` of a run. Figures are `width` inches wide, and `height` for each row of panels.
    """
    choices = {name: x for name, x in locals().items() if name != "progress"}
    from leadline.reports.page import PAGE, report_files
    from leadline.reports.progress import Progress

    with Progress(quiet=not progress) as bar:
        summary, folder = _summary(**choices), Store(store).path
        link = ReportFolder(folder).free_name
        files = report_files(summary, partial(bar.show, text="drawing figures"), link)
    page = folder / link(PAGE)
    ReportFolder(folder).publish(files)  # The user may have saved a file while these were drawn.
    return page


def figures(store: PathLike, **choices: Any) -> dict[str, "Figure"]:
    """The figures of `report` as Matplotlib objects, by name, such as "curve-return".

    It takes the same choices, and writes nothing.
    """
    from leadline.reports.page import draw_figures

    return draw_figures(_summary(store, **choices))


def _summary(store: PathLike, **choices: Any) -> "Summary":
    # Matplotlib takes a while to import, and most functions here do not draw.
    from leadline.reports.summaries.selection import Options
    from leadline.reports.summaries.summary import Summary

    options = Options.checked(**choices)
    opened = Store.existing(store)
    return Summary(opened.table(), opened.curves, options)


def export(store: PathLike, file: PathLike, **opening: Any) -> Path:
    """Writes a store's runs as `.csv` or `.parquet`, or an agent's greedy policy as `.onnx`.

    For the last, `store` is a saved agent or a checkpoint, and the keywords `agent`, `network`,
    `env` and `trust_code` are those of `Explorer.load`.
    """
    path = output_path(file, ".csv", ".parquet", ".onnx")
    if path.suffix.lower() == ".onnx":
        for module in ("onnx", "onnxruntime"):
            import_extra(module, "onnx", "Exporting a policy")
        from leadline.trained.export import write_policy

        write_policy(store, path, **opening)
        return path
    if Path(store).suffix == ".npz" or any(x is not None for x in opening.values()):
        raise InputError(f"An agent is exported to a file that ends in .onnx, and not to {path}.")
    runs = load(store)
    if path.suffix.lower() == ".csv":
        write_atomically(path, csv_bytes(runs))
    else:
        # A setting may be a number for one agent and text for another.
        mixed = [c for c in runs if pd.api.types.infer_dtype(runs[c]).startswith("mixed")]
        write_atomically(path, runs.astype(dict.fromkeys(mixed, "string")).to_parquet(index=False))
    return path
