"""A bandit as two files of NumPy arrays and JSON, which hold no pickle and name no code.

The model's file is all that deciding needs. Its rows are beside it, for their owner alone.
"""

import contextlib
import glob
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import pandas as pd
import pydantic

from leadline.agents.neural_linear import NeuralLinear
from leadline.bandit import learning, repeats
from leadline.bandit.actions import Actions
from leadline.bandit.columns import Columns, Contexts
from leadline.bandit.features import Descriptions, veiled
from leadline.bandit.history import Outcomes, joined
from leadline.bandit.knowledge import Facts, Knowledge, Tallies
from leadline.core.settings import parse_settings
from leadline.engines import trees
from leadline.errors import InputError, StoreError
from leadline.parts.reward_model import Rewards
from leadline.store import files

# Raise it when a field of `Facts`, or the name or meaning of one of the arrays, changes.
VERSION = 2

# What each file was like when a bandit last read or wrote it.
Stamps = dict[Path, tuple[int, int]]
Arrays = dict[str, np.ndarray]


def lock(path: str | os.PathLike[str]) -> contextlib.AbstractContextManager:
    """Keeps other writers out. The thread that holds it may take it again."""
    file = _resolved(path)
    try:
        return filelock.FileLock(file.with_name(f".{file.name}.lock"), is_singleton=True).acquire()
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}. No file was changed.") from None


def write(path: str | os.PathLike[str], known: Knowledge, stamps: Stamps) -> None:
    """The new rows wait under another name until the model is in place, so a kill loses neither."""
    file = _resolved(path)
    if file in stamps and file.exists() and _stamp(file) != stamps[file]:
        raise InputError(
            f"{path} has changed since this bandit was loaded, and saving would undo that. Load it "
            "again, or take turns through `with leadline.Bandit.updating(path) as bandit`."
        )
    content = pydantic.TypeAdapter(Facts).dump_python(known)
    content |= {"bandit": VERSION, "settings": dict(known.settings)}
    content |= {"actions": known.actions.names, "rewards": np.array(known.rewards).tolist()}
    arrays = trees.nest("model", trees.flatten(known.model)) | {"tallies": np.array(known.tallies)}
    if described := known.descriptions:
        cells, words = _packed(described.rows)
        arrays |= cells
        content |= {"described": asdict(described.columns), "words": words}
    if history := known.seen and known.history and joined(known.history):
        content["rows"] = int(repeats.hashes(history.contexts, *history[1:]).sum())
        (waiting, rows), (cells, words) = _files_of_rows(file, content["rows"]), _packed(history[0])
        cells |= dict(zip(history._fields[1:], history[1:], strict=True))
        files.write_arrays(waiting, cells, {"rows": content["rows"], "words": words}, True, True)
    files.write_arrays(file, arrays, content, compress=True)
    stamps[file] = _stamp(file)
    if history:
        files.write_atomically(rows, waiting.read_bytes(), private=True)
        for stale in file.parent.glob(f".{glob.escape(file.name)}.{'[0-9a-f]' * 16}.rows"):
            files.discard(stale)


def read(path: str | os.PathLike[str], stamps: Stamps) -> Knowledge:
    file = _resolved(path)
    try:
        stamps[file] = _stamp(file)
        arrays, content = files.read_arrays(file)
    except OSError as error:
        raise InputError(f"Cannot read the bandit {path}: {error.strerror}.") from None
    if not isinstance(version := content.get("bandit"), int):
        raise InputError(f"{path} is not a saved bandit. Explorer.load opens a saved agent.")
    if version > VERSION:
        raise InputError(
            f"{path} is a bandit of version {version}, and this Leadline reads up to {VERSION}. "
            "Upgrade it."
        )
    try:
        if version == 1:
            return _from_version_1(arrays, content)
        known = _model(arrays, content)
        return replace(known, history=_history(file, known.rows)) if known.seen else known
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(f"{path} is damaged: its parts do not fit together.") from None


def _model(arrays: Arrays, content: dict[str, Any]) -> Knowledge:
    known = Knowledge(
        settings=tuple(parse_settings(NeuralLinear, content["settings"], "agent").items()),
        actions=Actions(content["actions"]),
        rewards=Rewards(*np.array(content["rewards"], float)),
        tallies=Tallies(*arrays["tallies"]),
        **vars(pydantic.TypeAdapter(Facts).validate_python(content)),
    )
    if "described" in content:
        columns = pydantic.TypeAdapter(Columns).validate_python(content["described"])
        known = replace(known, descriptions=Descriptions(columns, _unpacked(arrays, content)))
    like = jax.eval_shape(known.program.new, np.uint32(0)) if known.fitted else None
    shapes = {f"model/{name}": shape for name, shape in trees.shapes_by_name(like).items()}
    shapes |= {"tallies": (3, len(known.actions))} if known.fitted else {}
    features, columns = known.features, known.columns
    encoded = [c.ranks.name for c in features.numeric], [c.name for c in features.verbal]
    if encoded != (columns.numeric, columns.verbal) or any(
        arrays[name].shape != shape for name, shape in shapes.items()
    ):
        raise ValueError(shapes)
    return replace(known, model=trees.unflatten(like, trees.under("model", arrays)))


def _history(file: Path, mark: int) -> tuple[Outcomes] | None:
    for candidate in _files_of_rows(file, mark):
        with contextlib.suppress(OSError, InputError):
            arrays, content = files.read_arrays(candidate)
            if content.get("rows") == mark:
                fields = (arrays[name] for name in Outcomes._fields[1:])
                return (Outcomes(_unpacked(arrays, content), *fields),)
    return None


def _from_version_1(arrays: Arrays, content: dict[str, Any]) -> Knowledge:
    """It held the rows too, and its words as they were, with numbers in one spelling."""
    for column in content["features"]["verbal"]:
        column["categories"] = list(map(veiled, column["categories"]))
    content["columns"]["loose"], content["seen"] = True, content["added"]
    known = _model(arrays | {"tallies": np.zeros((3, len(content["actions"])))}, content)
    history = Outcomes.of(_unpacked(arrays, content), arrays["actions"], arrays["rewards"])
    return learning.with_history(known, history) if history.rows else known


def _packed(contexts: Contexts) -> tuple[Arrays, list[str]]:
    """Arrays, and the words that the codes in them stand for."""
    codes, words = pd.factorize(contexts.words.ravel())
    codes = codes.reshape(contexts.words.shape).astype(np.int32)
    return {"numbers": contexts.numbers, "words": codes}, words.tolist()


def _unpacked(arrays: Arrays, content: dict[str, Any]) -> Contexts:
    return Contexts(arrays["numbers"], np.array([*content["words"], None], object)[arrays["words"]])


def _files_of_rows(file: Path, mark: int) -> tuple[Path, Path]:
    return file.with_name(f".{file.name}.{mark:016x}.rows"), file.with_name(f"{file.name}.rows")


def _resolved(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_ino, status.st_mtime_ns
