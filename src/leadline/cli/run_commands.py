"""The commands that deal with agents: each parses, calls the Python interface, and prints."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import leadline
from leadline.cli import options as opt, printing
from leadline.errors import InputError
from leadline.execution.cache import compilation_cache

app = typer.Typer()


@contextlib.contextmanager
def _training(device: str, with_a_worker: bool = False) -> Iterator[None]:
    """Keeps standard output for results, and ends tidily on Ctrl-C."""
    if with_a_worker and "jax" not in sys.modules:
        from leadline.execution import idle, machine, process

        if machine.machine_cores() > 1:  # Its imports then go on beside ours.
            idle.keep(process.Worker())
    from leadline.reports.progress import NOTES_ARE_PRINTED_LATER

    for name, value in compilation_cache().items():
        os.environ.setdefault(name, value)
    if device == "cpu" and "jax" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"  # Then no GPU is so much as opened.
    before = NOTES_ARE_PRINTED_LATER.set(True)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt as interrupt:
        stopped = "Stopped. Finished runs are kept, and the same command continues."
        typer.echo("\n".join([stopped, *getattr(interrupt, "__notes__", ())]), err=True)
        raise typer.Exit(1) from None
    finally:
        NOTES_ARE_PRINTED_LATER.reset(before)


def _finish(results: Any, as_json: bool, **more: Any) -> None:
    printing.show(printing.results, results, as_json, **more)
    if results.failed:
        typer.echo(f"Error: {results.failed} runs failed. {results.errors[0]}", err=True)
        raise typer.Exit(1)


@app.command()
def run(
    agent: Annotated[
        str, Argument(metavar="AGENT", help="A name, module:Class or module:function.")
    ],
    env: Annotated[str, Argument(metavar="ENV", help="A name, such as deep-sea or table:FILE.")],
    preset: Annotated[str | None, Option(metavar="NAME", help="A published recipe.")] = None,
    settings: opt.Set = None,
    seeds: Annotated[int, Option(metavar="N", help="Run seeds 0 to N-1.")] = 1,
    episodes: Annotated[int | None, Option(metavar="N", help="Budget in episodes.")] = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="Budget in steps. By default the preset's, or 100000.")
    ] = None,
    until_discovery: Annotated[
        bool, Option("--until-discovery", help="Stop each run when it finds the goal.")
    ] = False,
    milestones: Annotated[
        bool, Option("--milestones", help="Measure episodes to learn, and the bsuite score.")
    ] = False,
    until: Annotated[
        str | None, Option(metavar="learnt|solved", help="Stop each run at this milestone.")
    ] = None,
    until_return: Annotated[
        float | None,
        Option(
            metavar="X", help="Stop at this greedy return. With no budget, within 1260000 steps."
        ),
    ] = None,
    eval_every: Annotated[
        int | None, Option(metavar="STEPS", help="Evaluate the greedy policy this often.")
    ] = None,
    eval_episodes: Annotated[
        int | None, Option(metavar="N", help="Episodes in each evaluation: 10, or a bandit's 1000.")
    ] = None,
    start_from: Annotated[
        Path | None, Option(metavar="AGENT.npz", help="Train this agent or checkpoint further.")
    ] = None,
    engine: Annotated[str, Option(metavar="auto|kernel|jax", help="What to run on.")] = "auto",
    workers: opt.Workers = None,
    device: opt.Device = "auto",
    out: opt.Out = opt.DEFAULT_STORE,
    keep_agents: opt.KeepAgents = False,
    tensorboard: opt.TensorBoard = False,
    fresh: opt.Fresh = False,
    as_json: opt.Json = False,
) -> None:
    """Train one agent on one environment, over many seeds."""
    given = opt.passed_on(locals())
    with _training(device, with_a_worker=engine != "kernel"):
        results = leadline.run(**given)
    _finish(results, as_json)


@app.command()
def sweep(
    study: Annotated[Path, Argument(metavar="STUDY.toml", help="The study file.")],
    out: opt.Out = opt.DEFAULT_STORE,
    workers: opt.Workers = None,
    device: opt.Device = "auto",
    scheduler: opt.Scheduler = None,
    dry_run: opt.DryRun = False,
    keep_agents: opt.KeepAgents = False,
    tensorboard: opt.TensorBoard = False,
    checkpoint_seconds: Annotated[
        float, Option(metavar="S", help="Training time between a run's checkpoints.")
    ] = 5.0,
    fresh: opt.Fresh = False,
    as_json: opt.Json = False,
) -> None:
    """Run or continue the study that a file describes."""
    given = opt.passed_on(locals(), "dry_run", *["tensorboard", "checkpoint_seconds"] * dry_run)
    with _training(device, with_a_worker=not (dry_run or scheduler)):
        results = leadline.estimate(**given) if dry_run else leadline.sweep(**given)
    if dry_run:
        return printing.show(printing.estimate, results, as_json)
    _finish(results, as_json)


@app.command()
def reproduce(
    thesis: Annotated[str, Argument(metavar="scaling-law|bayesian-dqn|bsuite-exploration")],
    agent: Annotated[
        str | None, Option(metavar="NAME", help="The agent to score on bsuite-exploration.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="A few minutes' worth of the study.")] = False,
    check: Annotated[
        bool, Option("--check", help="Only test 16 cells against the published counts.")
    ] = False,
    seeds: Annotated[
        int | None, Option(metavar="N", help="At most so many seeds for each configuration.")
    ] = None,
    mnist: Annotated[Path | None, Option(metavar="FOLDER", help="MNIST's IDX files.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The store. By default leadline-THESIS.")
    ] = None,
    workers: opt.Workers = None,
    device: opt.Device = "auto",
    scheduler: opt.Scheduler = None,
    dry_run: opt.DryRun = False,
    fresh: opt.Fresh = False,
    show: Annotated[bool, Option("--show", help="Only print the study file, to copy.")] = False,
    as_json: opt.Json = False,
) -> None:
    """Run a thesis's study, and write its report."""
    given = opt.passed_on(locals(), "show")
    from leadline.cli import theses
    from leadline.studies import reproductions

    if show:
        if seeds is not None or mnist is not None:
            raise InputError("--show prints the file as it ships. Set seeds or a path in a copy.")
        variant = reproductions.variant_for(quick, check)
        return typer.echo(reproductions.study_text(thesis, variant, agent), nl=False)
    with _training(device):
        results = leadline.reproduce(**given)
    if not isinstance(results, reproductions.Reproduction):
        return printing.show(printing.estimate, results, as_json)
    findings = results.findings()
    _finish(results, as_json, **findings)
    if not as_json:
        theses.show(findings)
        typer.echo(f"Report: {results.report}")
    if findings.get("agrees") is False:
        raise typer.Exit(1)


@app.command()
def evaluate(
    path: Annotated[
        Path, Argument(metavar="FILE", help="A saved agent, random or module:function.")
    ],
    env: Annotated[
        str | None, Argument(metavar="[ENV]", help="By default, the one it trained on.")
    ] = None,
    agent: opt.MovedClass = None,
    settings: opt.Set = None,
    episodes: Annotated[int, Option(metavar="N", help="Episodes to play.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="Seeds the episodes.")] = 0,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="Film the first episode: .mp4, .webm or .gif.")
    ] = None,
    trust_code: opt.TrustCode = None,
    as_json: opt.Json = False,
) -> None:
    """Score a saved agent's greedy policy, or a baseline."""
    given = opt.passed_on(locals())
    with _training("cpu"):
        result = leadline.evaluate(**given)
    printing.show(printing.evaluation, result, as_json)


@app.command("import")
def import_(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="A Stable-Baselines3 run each, or tidy CSVs.")
    ],
    env: Annotated[str, Option("--env", metavar="ENV", help="As you give it to run.")],
    steps: Annotated[int, Option(metavar="N", help="The budget to compare at.")],
    agent: Annotated[str, Option(metavar="NAME", help="Their name, such as sb3-ppo.")] = "",
    settings: opt.Set = None,
    out: opt.Out = opt.DEFAULT_STORE,
    as_json: opt.Json = False,
) -> None:
    """Add other libraries' runs to a store."""
    given = opt.passed_on(locals())
    with _training("cpu"):
        result = leadline.import_runs(**given)
    printing.show(printing.imported, result, as_json)


@app.command("list")
def list_(
    name: Annotated[str | None, Argument(metavar="[AGENT|ENV|PRESET]")] = None,
    as_json: opt.Json = False,
) -> None:
    """Show the names, or the settings of one of them."""
    described = leadline.describe(name)
    printing.as_json(described) if as_json else printing.catalogue(described)
