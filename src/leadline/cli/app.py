"""The application, made of every command."""

from typing import Annotated

import typer

from leadline.cli import analysis_commands, bandit_commands, run_commands

app = typer.Typer(
    help="Deep exploration in reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(run_commands.app)
app.add_typer(analysis_commands.app)
app.add_typer(bandit_commands.app, name="bandit")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"leadline {version('leadline')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None: ...
