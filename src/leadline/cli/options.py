"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from leadline import api
from leadline.errors import InputError

DEFAULT_STORE = Path(api.DEFAULT_STORE)

Out = Annotated[Path, Option(metavar="DIR", help="The store: where results are kept and reused.")]
Workers = Annotated[int | None, Option(metavar="N", help="Cores to use. By default, all.")]
Device = Annotated[
    str, Option(metavar="auto|cpu|gpu", help="Where the jax engine trains. Stored runs are reused.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting, such as env.size=20. May be repeated."),
]
KeepAgents = Annotated[bool, Option("--keep-agents", help="Save trained agents in DIR/agents.")]
TensorBoard = Annotated[bool, Option("--tensorboard", help="Log curves in DIR/tensorboard.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only say what there is to do, and its cost.")]
Fresh = Annotated[
    bool, Option("--fresh", help="Train again what is stored. The old runs are kept, apart.")
]
Columns = Annotated[
    str | None, Option(metavar="A,B,C", help="Every column's name, if the table has no header.")
]
MovedClass = Annotated[
    str | None, Option(metavar="module:Class", help="Your own class, if it has moved.")
]
TrustCode = Annotated[
    bool | None, Option(help="Run code that the file names. By default, only if you wrote it.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def passed_on(arguments: dict[str, Any], *left_out: str) -> dict[str, Any]:
    """A command's arguments, as the function of the same name takes them."""
    given = {name: x for name, x in arguments.items() if name not in ("as_json", *left_out)}
    if "settings" in given:
        given["settings"] = parse_assignments(given["settings"])
    return given


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} has no value. Write it as --set KEY=VALUE.")
        settings[key.strip()] = value.strip()
    return settings
