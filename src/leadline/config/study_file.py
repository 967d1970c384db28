"""The study file: what it may say, and one clear error when it says something else."""

import itertools
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field

from leadline.core.nesting import MAX_DEPTH, check_nesting, too_deep
from leadline.errors import InputError, unknown

MAX_RUNS = 1_000_000
_MAX_FILE_BYTES = 2**20
_MOST_EVAL_EPISODES = 10_000
# One that never closes still matches, which keeps the search linear.
_STRING_OR_COMMENT = re.compile(
    r'"""(\\.?|[^\\])*?("{3,5}|\Z)|"(\\.?|[^"\\\n])*"?|'
    r"'''.*?('{3,5}|\Z)|'[^'\n]*'?|#[^\n]*",
    re.DOTALL,
)


def flattened(table: Any) -> Any:
    """`{"agent": {"discount": x}}`, which is how TOML reads `agent.discount = x`, as one name."""
    if not isinstance(table, Mapping):
        return table
    check_nesting(table, "The table of settings")
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if "." not in str(key) and isinstance(value, Mapping):
            flat |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            flat[key] = value
    return flat


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _plain(value: Any) -> Any:
    """Python callers may give a NumPy array or a range where a file has a list."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, range | tuple) else value


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


Count = Annotated[int, BeforeValidator(_plain), Field(ge=1, strict=True)]
Number = Annotated[float, BeforeValidator(_plain), Field(strict=True, allow_inf_nan=False)]
Values = Annotated[list[Any], BeforeValidator(_plain), Field(min_length=1)]
Settings = Annotated[dict[str, Any], BeforeValidator(flattened)]
Axes = Annotated[dict[str, Values], BeforeValidator(flattened)]
Several = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]


class Frontier(_Table):
    ensemble_sizes: Annotated[list[Count], BeforeValidator(_plain), Field(min_length=1)]
    hardness: Annotated[list[int | float], BeforeValidator(_plain), Field(min_length=1)]
    patience: Count = 3
    consecutive: bool = False


class Range(_Table):
    low: int | float
    high: int | float
    log: bool = False

    @pydantic.model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 if log is true")
        return self


def _choices(value: Any) -> Any:
    if isinstance(value, Mapping):
        return Range.model_validate(value)
    if not isinstance(_plain(value), list) or not len(value):
        raise ValueError("it should be a list of values, or a table with low and high")
    return _plain(value)


class Optimise(_Table):
    space: Annotated[
        dict[str, Annotated[Any, BeforeValidator(_choices)]],
        BeforeValidator(flattened),
        Field(min_length=1),
    ]
    trials: Count = 20
    objective: Literal["score", "final_return", "discovered", "psi", "frontier"] = "score"
    parallel: Count = 2
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class Part(_Table):
    agent: Several
    env: Several
    preset: str | None = None
    seeds: Count = 1
    first_seed: Annotated[int, Field(ge=0, le=10**9)] = 0
    episodes: Count | None = None
    steps: Count | None = None
    until_discovery: bool = False
    milestones: bool = False
    until: Literal["learnt", "solved"] | None = None
    until_return: Number | None = None
    eval_every: Annotated[Count, Field(lt=2**31)] | None = None
    eval_episodes: Annotated[Count, Field(le=_MOST_EVAL_EPISODES)] | None = None
    start_from: Path | None = None
    engine: str = "auto"
    set: Settings = {}
    grid: Axes = {}
    one_at_a_time: Axes = {}
    frontier: Frontier | None = None
    optimise: Optimise | None = None


def read_study(path: str | os.PathLike[str]) -> dict[str, Any]:
    file = Path(path).expanduser()
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the study file {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text.encode()) > _MAX_FILE_BYTES:
        raise InputError(f"{file} is over 1 MB, which is too large for a study file.")
    _check_depth(text, str(file))
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None


def _check_depth(text: str, name: str) -> None:
    """tomllib recurses into brackets, and a dotted key costs it the square of its length."""
    bare = _STRING_OR_COMMENT.sub("", text)
    depths = itertools.accumulate(1 if mark in "[{" else -1 for mark in re.findall(r"[][{}]", bare))
    if max(depths, default=0) > MAX_DEPTH:
        raise too_deep(name)
    if any(key.count(".") > MAX_DEPTH for key in re.split(r"[][{}=,\n]", bare)):
        raise InputError(f"{name} has a dotted key of more than {MAX_DEPTH} parts. Shorten it.")


def parse_study(study: Mapping[str, Any]) -> list[Part]:
    """One part, or one for each `[[part]]`, which takes what it leaves unsaid from the top."""
    check_nesting(study, "The study")
    top = dict(study)
    parts = top.pop("part", [{}])
    if not (isinstance(parts, list) and parts and all(isinstance(p, Mapping) for p in parts)):
        raise InputError("Each part of a study is a table that begins with [[part]].")
    return [_parse_part(_inherit(top, part)) for part in parts]


def _inherit(top: dict[str, Any], part: Mapping[str, Any]) -> dict[str, Any]:
    if "episodes" in part or "steps" in part:
        top = {key: value for key, value in top.items() if key not in ("episodes", "steps")}
    merged = {**top, **part}
    if isinstance(top.get("set"), Mapping) and isinstance(part.get("set"), Mapping):
        merged["set"] = flattened(top["set"]) | flattened(part["set"])
    return merged


def _parse_part(values: dict[str, Any]) -> Part:
    try:
        part = Part.model_validate(values)
    except pydantic.ValidationError as invalid:
        # A misspelt key also leaves a key missing, and the misspelling is the cause.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise _explain(error) from None
    strategies = [name for name in ("one_at_a_time", "frontier", "optimise") if getattr(part, name)]
    if part.optimise and part.optimise.objective in ("psi", "frontier"):
        if not part.frontier:
            raise InputError(
                f'optimise.objective = "{part.optimise.objective}" needs a [frontier] table, '
                "which says what each trial walks."
            )
        strategies.remove("frontier")
    if len(strategies) > 1:
        raise InputError(f"{' and '.join(strategies)} cannot be combined. Give each a [[part]].")
    return part


def _explain(error: Any) -> InputError:
    path = [str(step) for step in error["loc"]]
    key = ".".join(path)
    if error["type"] == "extra_forbidden":
        tables: dict[str, Any] = {"": Part, "frontier": Frontier, "optimise": Optimise}
        table = tables.get(".".join(path[:-1]), Range)
        known = [*table.model_fields, *(["part"] if table is Part else [])]
        return unknown("key", key, (".".join([*path[:-1], name]) for name in known))
    if error["type"] == "missing":
        return InputError(f"The study must give {key}.")
    reason = error["msg"].replace("Input should", "it should").removeprefix("Value error, ")
    return InputError(f"{key}={error['input']!r} cannot be used: {reason}.")
