"""A bandit as a file: NumPy arrays and JSON. It holds no pickle and names no code."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import pydantic

from leadline.agents.neural_linear import NeuralLinear
from leadline.bandit.actions import Actions
from leadline.bandit.columns import Columns, Contexts
from leadline.bandit.features import Features
from leadline.bandit.history import Outcomes, joined
from leadline.bandit.knowledge import Knowledge
from leadline.core.settings import parse_settings
from leadline.engines import trees
from leadline.errors import InputError, StoreError
from leadline.parts.reward_model import Rewards
from leadline.store import files

# Raise it when a field here, or the name or meaning of one of the model's arrays, changes.
VERSION = 1


@dataclasses.dataclass(frozen=True)
class _Facts:
    """`words` are what the codes in the history stand for, and `rng` is the state of the draws."""

    settings: dict[str, Any]
    seed: int
    actions: list[Any]
    columns: Columns
    features: Features
    added: int
    fitted: int
    rewards: tuple[float, float, float, float]
    words: list[str]
    rng: dict[str, Any]


def write(path: str | os.PathLike[str], known: Knowledge, rng: np.random.Generator) -> None:
    history = joined(known.history)
    codes, words = pd.factorize(history.contexts.words.ravel())
    arrays = {
        "numbers": history.contexts.numbers,
        "words": codes.reshape(history.contexts.words.shape).astype(np.int32),
        "actions": history.actions,
        "rewards": history.rewards,
        **trees.nest("model", trees.flatten(known.model)),
    }
    with rng.bit_generator.lock:
        draws = dict(rng.bit_generator.state)
    facts = _Facts(
        dict(known.settings),
        known.seed,
        list(known.actions.names),
        known.columns,
        known.features,
        known.added,
        known.fitted,
        tuple(np.array(known.rewards).tolist()),
        words.tolist(),
        draws,
    )
    content = {"bandit": VERSION, **dataclasses.asdict(facts)}
    try:
        files.write_arrays(Path(path).expanduser(), arrays, content, compress=True)
    except StoreError as error:
        raise StoreError(f"{str(error).partition(' Everything')[0]} No file was changed.") from None


def read(path: str | os.PathLike[str]) -> tuple[Knowledge, np.random.Generator]:
    try:
        arrays, content = files.read_arrays(Path(path).expanduser())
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
        facts = pydantic.TypeAdapter(_Facts).validate_python(content)
        rng = np.random.default_rng()
        rng.bit_generator.state = facts.rng
        return _knowledge(facts, arrays), rng
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(f"{path} is damaged: its parts do not fit together.") from None


def _knowledge(facts: _Facts, arrays: dict[str, np.ndarray]) -> Knowledge:
    contexts = Contexts(arrays["numbers"], np.array([*facts.words, None], object)[arrays["words"]])
    history = Outcomes(contexts, arrays["actions"], arrays["rewards"])
    known = Knowledge(
        tuple(parse_settings(NeuralLinear, facts.settings, "agent").items()),
        facts.seed,
        Actions(facts.actions),
        facts.columns,
        facts.features,
        (history,),
        facts.added,
        facts.fitted,
        Rewards(*np.array(facts.rewards)),
    )
    rows, columns = history.rows, facts.columns
    shapes: dict[str, tuple] = {
        "numbers": (rows, len(columns.numeric)),
        "words": (rows, len(columns.verbal)),
    }
    shapes["rewards"] = (rows,)
    like = jax.eval_shape(known.program.new, np.uint32(0)) if rows else None
    shapes |= {f"model/{name}": shape for name, shape in trees.shapes_by_name(like).items()}
    encoded = (
        [c.ranks.name for c in known.features.numeric],
        [c.name for c in known.features.verbal],
    )
    if encoded != (columns.numeric, columns.verbal) or any(
        arrays[name].shape != shape for name, shape in shapes.items()
    ):
        raise ValueError(shapes)
    return dataclasses.replace(known, model=trees.unflatten(like, trees.under("model", arrays)))
