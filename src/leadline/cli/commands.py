"""The application, made of every command."""

import typer

from leadline.cli import analysing, training

app = typer.Typer(
    help="Deep exploration in reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(training.app)
app.add_typer(analysing.app)
