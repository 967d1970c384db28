"""`leadline bandit`: learning from a log, deciding for a table, and assessing a policy."""

import os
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
Probability = Annotated[
    str | None, Option(metavar="COL", help="The chance that the action had. Found by its name.")
]
Weight = Annotated[
    str | None,
    Option(metavar="COL", help="How many decisions a row stands for. Found by its name."),
]
Group = Annotated[
    str | None, Option(metavar="COL", help="The unit, such as a customer, that rows share.")
]
Allowed = Annotated[
    str | None, Option(metavar="COL", help="Each row's allowed actions, with | between them.")
]
Ignore = Annotated[str, Option(metavar="A,B,C", help="Columns that are not context, such as ids.")]
Text = Annotated[str, Option(metavar="A,B,C", help="Columns whose numbers are categories.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting, such as agent.epsilon=0.05."),
]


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
    probability: Probability = None,
    weight: Weight = None,
    group: Group = None,
    actions: Annotated[
        str, Option(metavar="A,B,C", help="Actions to offer. A new bandit's default is the log's.")
    ] = "",
    again: Annotated[bool, Option("--again", help="Learn rows that it has had before.")] = False,
    ignore: Ignore = "",
    text: Text = "",
    settings: Set = None,
    seed: Annotated[int | None, Option(metavar="N", help="For a new bandit.")] = None,
    columns: opt.Columns = None,
    as_json: opt.Json = False,
) -> None:
    """Teach BANDIT the rows of LOG, and create it if need be."""
    from leadline.bandit import saving
    from leadline.bandit.assessment import describe_context
    from leadline.bandit.log_files import read_log, teach

    table, notes = _table(log, columns), list[str]()
    roles = {"action": action, "reward": reward, "probability": probability, "weight": weight}
    with saving.lock(saved):
        new = not saved.expanduser().exists()
        if not new and (text or settings or seed is not None):
            raise InputError(f"{saved} exists. --text, --set and --seed are for a new bandit.")
        bandit: Any = None if new else leadline.Bandit.load(saved)
        found = read_log(table, bandit, _names(text), _names(ignore), roles)
        if new:
            offered = _names(actions) or found.actions.names
            chosen = opt.parse_assignments(settings)
            bandit = leadline.Bandit(offered, seed=seed, text=_names(text), settings=chosen)
        elif added := [name for name in _names(actions) if name not in bandit._known.offered]:
            bandit.add_actions(added)
        teach(bandit, table, found, group, again, notes.append)
        bandit.save(saved)

    used = {*found.roles.values(), *map(table.find, bandit.columns)}
    unused = [name for name in table.columns if name not in used]
    if as_json:
        facts = {"bandit": saved, "created": new, "rows": len(table), "actions": bandit.actions}
        facts |= {"columns": bandit.columns, "roles": found.roles, "unused": unused, "notes": notes}
        return printing.as_json(facts)
    echo(f"{'Created' if new else 'Updated'} {saved} from {len(table):,} rows.")
    echo(f"Actions: {', '.join(map(str, bandit.actions))}.")
    echo(describe_context(bandit.columns))
    if unused:
        echo(f"Not used: {', '.join(unused)}.")
    for note in notes:
        echo(f"Note: {note}")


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
    from leadline.bandit.log_files import frame_of, plain_copy, words_of
    from leadline.reports.export import csv_bytes
    from leadline.store.files import write_atomically

    table = _table(rows, columns)
    if clash := [table.find(name) for name in ("action", "probability") if table.has(name)]:
        raise InputError(f"{rows} already has a column {clash[0]!r}. Rename or delete it.")
    bandit = leadline.Bandit.load(saved, seed=seed)
    if out and out.exists() and any(out.samefile(given.expanduser()) for given in (saved, rows)):
        raise InputError(f"--out {out} would overwrite an input. Name another file.")
    open_to_it = None if allowed is None else frame_of(table, [allowed], [allowed]).iloc[:, 0]
    choices = bandit.decide(frame_of(table, bandit.columns, words_of(bandit)), allowed=open_to_it)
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
    probability: Probability = None,
    policy: Annotated[
        str | None, Option(metavar="COL", help="Assess the policy whose actions these are.")
    ] = None,
    bandit: Annotated[Path | None, Option(metavar="FILE", help="Assess this saved bandit.")] = None,
    allowed: Allowed = None,
    group: Group = None,
    time: Annotated[str | None, Option(metavar="COL", help="When each decision was made.")] = None,
    weight: Weight = None,
    ignore: Ignore = "",
    text: Text = "",
    settings: Set = None,
    seed: Annotated[int, Option(metavar="N", help="For the folds and the networks.")] = 0,
    columns: opt.Columns = None,
    as_json: opt.Json = False,
) -> None:
    """Estimate from LOG what a policy would earn. By default, it is a bandit taught by LOG."""
    from leadline.bandit.log_files import frame_of, words_of

    if policy and bandit:
        raise InputError("Give --policy or --bandit, and not both.")
    table, hidden = _table(log, columns), _names(ignore)
    saved = leadline.Bandit.load(bandit) if bandit else None
    words = [*_names(text), *hidden, *words_of(saved), action, allowed, policy, group]
    frame = frame_of(table, sorted(table.columns, key=str.casefold), filter(None, words))
    assessed = frame.pop(table.find(policy)) if policy else saved
    found = leadline.assess(
        frame,
        action=action,
        reward=reward,
        probability=probability,
        policy=assessed,
        allowed=allowed,
        group=group,
        time=time,
        weight=weight,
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
