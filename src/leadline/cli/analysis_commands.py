"""The commands that read results: each parses, calls the Python interface, and prints."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import leadline
from leadline.cli import laws, options as opt, printing
from leadline.errors import InputError

app = typer.Typer()

StoreArgument = Annotated[Path, Argument(metavar="STORE", help="A folder given to --out.")]
SourceArgument = Annotated[Path, Argument(metavar="STORE|TABLE", help="A store, CSV or Parquet.")]
CountsArgument = Annotated[
    Path | None, Argument(metavar="STORE|TABLE", help="By default, the published DeepSea counts.")
]


@app.command()
def fit(
    source: CountsArgument = None,
    law: Annotated[str, Option(metavar="NAME", help="best-of-k or refined.")] = "best-of-k",
    columns: opt.Columns = None,
    as_json: opt.Json = False,
) -> None:
    """Fit a scaling law to discovery counts."""
    fits = leadline.fit(source, law=law, columns=columns)
    if as_json:
        return printing.as_json({"fits": fits})
    printing.fits(fits)
    if law == "refined":
        laws.refined_details(fits)
    if source is None:
        laws.credit()


@app.command()
def plan(
    hardness: Annotated[float, Option(metavar="N", help="Such as DeepSea's size.")],
    source: CountsArgument = None,
    probability: Annotated[float, Option(metavar="P", help="Of discovery in a run.")] = 0.9,
    law: Annotated[str | None, Option(metavar="NAME", help="refined, or else best-of-k.")] = None,
    columns: opt.Columns = None,
    as_json: opt.Json = False,
) -> None:
    """Find the smallest ensemble that discovers at a given hardness."""
    plans = leadline.plan(**opt.passed_on(locals()))
    if as_json:
        return printing.as_json({"plans": plans})
    laws.plans(plans)
    if source is None:
        laws.credit()


@app.command()
def sensitivity(
    source: SourceArgument,
    algorithm: Annotated[str | None, Option(metavar="COL", help="By default, algorithm.")] = None,
    environment: Annotated[str | None, Option(metavar="COL", help="Or else environment.")] = None,
    score: Annotated[str, Option(metavar="COL", help="What to maximise.")] = "score",
    hyperparameters: Annotated[str | None, Option(metavar="A,B,C", help="Their columns.")] = None,
    seed_column: Annotated[str | None, Option(metavar="COL", help="By default, seed.")] = None,
    normalised: Annotated[bool, Option("--normalised", help="Take scores as they are.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the performance-sensitivity plane.")
    ] = None,
    reference: Annotated[str | None, Option(metavar="NAME", help="The plane's centre.")] = None,
    columns: opt.Columns = None,
    as_json: opt.Json = False,
) -> None:
    """Score how much algorithms depend on per-environment tuning."""
    scores = leadline.sensitivity(**opt.passed_on(locals()))
    printing.as_json({"algorithms": scores}) if as_json else printing.sensitivities(scores)


@app.command()
def report(
    store: StoreArgument,
    agents: Annotated[
        list[str] | None,
        Option("--agent", metavar="NAME", help="Show only this agent or variant. May be repeated."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option("--label", metavar="NAME=TEXT", help="Rename an agent or a task. May be repeated."),
    ] = None,
    smoothing: Annotated[
        float, Option(metavar="SHARE", help="Average curves over this share of a run, such as 0.1.")
    ] = 0.0,
    width: Annotated[float | None, Option(metavar="INCHES", help="Of every figure.")] = None,
    height: Annotated[float | None, Option(metavar="INCHES", help="Of a row of panels.")] = None,
    as_json: opt.Json = False,
) -> None:
    """Write STORE/report.html, with its figures and tables."""
    given = opt.passed_on(locals(), "labels")
    page = leadline.report(**given, labels=dict(map(_label, labels or [])))
    printing.as_json({"report": page}) if as_json else typer.echo(page)


def _label(assignment: str) -> tuple[str, str]:
    """Splits at the first = outside brackets, since a variant's name has its own inside them."""
    depth = 0
    for place, character in enumerate(assignment):
        depth += (character == "(") - (character == ")")
        if character == "=" and depth == 0:
            return assignment[:place].strip(), assignment[place + 1 :].strip()
    raise InputError(f"--label {assignment!r} has no text. Write it as --label NAME=TEXT.")


@app.command()
def export(
    store: Annotated[Path, Argument(metavar="STORE|AGENT.npz", help="Or a checkpoint.")],
    file: Annotated[Path, Argument(metavar="FILE", help="Ends in .csv, .parquet or .onnx.")],
    agent: opt.MovedClass = None,
    network: opt.MovedClass = None,
    env: Annotated[str | None, Option(metavar="NAME", help="If a checkpoint asks for it.")] = None,
    trust_code: opt.TrustCode = None,
    as_json: opt.Json = False,
) -> None:
    """Write one row per run, or an agent's greedy policy for ONNX Runtime."""
    written = leadline.export(**opt.passed_on(locals()))
    printing.as_json({"file": written}) if as_json else typer.echo(written)
