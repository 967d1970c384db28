"""`leadline bandit`: learning from a log, deciding for a table, and assessing a policy."""

import os
import secrets
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option, echo

import leadline
from leadline.cli import options as opt, printing
from leadline.errors import InputError

app = typer.Typer(
    help="Make decisions from a table, and learn from their rewards.", no_args_is_help=True
)

Log = Annotated[Path, Argument(metavar="LOG", help="A row for each decision: CSV or Parquet.")]
Saved = Annotated[Path, Argument(metavar="BANDIT", help="A saved bandit, such as offers.npz.")]
Action = Annotated[str, Option(metavar="COL", help="The action that was taken.")]
Reward = Annotated[str, Option(metavar="COL", help="What it paid.")]
Allowed = Annotated[
    str | None, Option(metavar="COL", help="Each row's allowed actions, with | between them.")
]
Ignore = Annotated[str, Option(metavar="A,B,C", help="Columns that are not context, such as ids.")]
Text = Annotated[str, Option(metavar="A,B,C", help="Columns whose numbers are categories.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting, such as agent.epsilon=0.05."),
]

# What `decide` writes, and what others call it. No decision can know it beforehand.
_PROBABILITIES = ("probability", "propensity")


@app.callback()
def _keep_compiled_code() -> None:
    from leadline.execution.cache import compilation_cache

    os.environ.update(compilation_cache())


@app.command()
def learn(
    saved: Saved,
    log: Log,
    action: Action = "action",
    reward: Reward = "reward",
    actions: Annotated[
        str, Option(metavar="A,B,C", help="Actions to offer. A new bandit's default is the log's.")
    ] = "",
    ignore: Ignore = "",
    text: Text = "",
    settings: Set = None,
    seed: Annotated[int | None, Option(metavar="N", help="For a new bandit.")] = None,
    columns: opt.Columns = None,
    as_json: opt.Json = False,
) -> None:
    """Teach BANDIT the rows of LOG, and create it if need be. Give each row once."""
    from leadline.bandit.actions import Actions, logged_actions
    from leadline.bandit.assessment import describe_context
    from leadline.bandit.inputs import Inputs
    from leadline.bandit.log_files import frame_of

    table, new = _table(log, columns), not saved.expanduser().exists()
    action, reward = table.find(action), table.find(reward)
    if action == reward:
        raise InputError("--action and --reward must name different columns.")
    outcomes = frame_of(table, [action, reward])
    hidden = {action, reward, *map(table.find, _names(ignore))}
    if new:
        offered = _names(actions) or logged_actions(Inputs.of(outcomes), outcomes[action])
        bandit = leadline.Bandit(
            offered, seed=seed or 0, text=_names(text), settings=opt.parse_assignments(settings)
        )
        hidden |= {table.find(name) for name in _PROBABILITIES if table.has(name)}
        contexts = frame_of(table, (n for n in table.columns if n not in hidden), _names(text))
    else:
        bandit = leadline.Bandit.load(saved)
        if text or settings or seed is not None:
            raise InputError(f"{saved} exists. --text, --set and --seed are for a new bandit.")
        if clash := [name for name in bandit.columns if table.find(name) in hidden]:
            raise InputError(
                f"{saved} takes column {clash[0]!r} for context, and goes on doing so."
            )
        if added := [name for name in _names(actions) if name not in Actions(bandit.actions)]:
            bandit.add_actions(added)
        contexts = _contexts(table, bandit)
    bandit.learn(contexts, outcomes[action], outcomes[reward])
    bandit.save(saved)

    used = {action, reward, *map(table.find, bandit.columns)}
    unused = [name for name in table.columns if name not in used]
    if as_json:
        facts = {"bandit": saved, "created": new, "rows": len(table), "actions": bandit.actions}
        return printing.as_json(facts | {"columns": bandit.columns, "unused": unused})
    echo(f"{'Created' if new else 'Updated'} {saved} from {len(table):,} rows.")
    echo(f"Actions: {', '.join(map(str, bandit.actions))}.")
    echo(describe_context(bandit.columns))
    if unused:
        echo(f"Not used: {', '.join(unused)}.")


@app.command()
def decide(
    saved: Saved,
    rows: Annotated[Path, Argument(metavar="TABLE", help="A row for each decision to make.")],
    allowed: Allowed = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the CSV here, and not to standard output.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Repeat a set of draws. By default they are fresh.")
    ] = None,
    columns: opt.Columns = None,
) -> None:
    """Add an action and its probability to each row of TABLE, as CSV."""
    from leadline.bandit.log_files import frame_of, plain_copy
    from leadline.reports.export import csv_bytes
    from leadline.store.files import write_atomically

    table = _table(rows, columns)
    if clash := [table.find(name) for name in ("action", "probability") if table.has(name)]:
        raise InputError(f"{rows} already has a column {clash[0]!r}. Rename or delete it.")
    bandit = leadline.Bandit.load(saved, seed=secrets.randbits(32) if seed is None else seed)
    if out and out.exists() and any(out.samefile(given.expanduser()) for given in (saved, rows)):
        raise InputError(f"--out {out} would overwrite an input. Name another file.")
    open_to_it = None if allowed is None else frame_of(table, [allowed], [allowed]).iloc[:, 0]
    choices = bandit.decide(_contexts(table, bandit), allowed=open_to_it)
    content = csv_bytes(plain_copy(table).join(choices))
    if out is None:
        sys.stdout.buffer.write(content)
    else:
        write_atomically(out, content)
        echo(f"Wrote {len(table):,} decisions to {out}.")


@app.command()
def assess(
    log: Log,
    action: Action = "action",
    reward: Reward = "reward",
    probability: Annotated[
        str, Option(metavar="COL", help="The chance that the action had of being chosen.")
    ] = "probability",
    policy: Annotated[
        str | None, Option(metavar="COL", help="Assess the policy whose actions these are.")
    ] = None,
    bandit: Annotated[Path | None, Option(metavar="FILE", help="Assess this saved bandit.")] = None,
    allowed: Allowed = None,
    ignore: Ignore = "",
    text: Text = "",
    settings: Set = None,
    seed: Annotated[int, Option(metavar="N", help="For the folds and the networks.")] = 0,
    columns: opt.Columns = None,
    as_json: opt.Json = False,
) -> None:
    """Estimate from LOG what a policy would earn. By default, it is a bandit taught by LOG."""
    from leadline.bandit.log_files import frame_of

    if policy and bandit:
        raise InputError("Give --policy or --bandit, and not both.")
    table, hidden = _table(log, columns), _names(ignore)
    frame = frame_of(table, table.columns, [*_names(text), *hidden, *filter(None, [allowed])])
    assessed = frame.pop(table.find(policy)) if policy else bandit and leadline.Bandit.load(bandit)
    found = leadline.assess(
        frame,
        action=action,
        reward=reward,
        probability=probability,
        policy=assessed,
        allowed=allowed,
        ignore=hidden,
        text=_names(text),
        settings=opt.parse_assignments(settings),
        seed=seed,
    )
    if not as_json:
        return echo(found)
    fields = printing.fields(found).items()
    printing.as_json({name: x._asdict() if hasattr(x, "_asdict") else x for name, x in fields})


def _names(listed: str | None) -> list[str]:
    return [name.strip() for name in (listed or "").split(",") if name.strip()]


def _table(path: Path, columns: str | None) -> Any:
    from leadline.tables.reader import read_table

    return read_table(path, _names(columns))


def _contexts(table: Any, bandit: "leadline.Bandit") -> Any:
    from leadline.bandit.log_files import frame_of

    text = [name for name, kind in bandit.columns.items() if kind == "text"]
    return frame_of(table, bandit.columns, text)
