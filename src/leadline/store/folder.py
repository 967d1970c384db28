"""The store: finished runs, runs still owed, checkpoints and kept agents, in one folder."""

import contextlib
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leadline.errors import InputError
from leadline.store import files
from leadline.store.parts import Parts, has_our_name, set_aside
from leadline.store.schema import SCHEMA

if TYPE_CHECKING:
    import pandas as pd

_WRITES_BETWEEN_MERGES = 64


class Store:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Opens a store without touching it. The folder need not exist yet."""
        self.path = Path(path).expanduser()
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, but a store is a folder. Name another.")
        self._damaged = self.path / "damaged"
        self._runs = Parts(self.path / "runs", self._damaged)
        self._pending = Parts(self.path / "pending", self._damaged)
        self._writes = 0

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> Self:
        store = cls(path)
        if not (store._runs.scan() or store._pending.scan()):
            fault = "holds no runs" if store.path.exists() else "does not exist"
            raise InputError(f"{store.path} {fault}. Name a folder that was given to --out.")
        return store

    def add(self, rows: Sequence[dict[str, Any]]) -> None:
        """Keeps finished runs, for good."""
        self._runs.write(pa.Table.from_pylist(rows, SCHEMA))
        for row in rows:
            self.drop_checkpoint(row["run_id"])
        self._writes += 1
        if self._writes % _WRITES_BETWEEN_MERGES == 0:
            self._runs.merge_small_files()

    def expect(self, rows: Sequence[dict[str, Any]]) -> None:
        """Notes that runs were asked for, so that they show as missing until they finish."""
        self._pending.write(pa.Table.from_pylist(rows, SCHEMA))

    def tidy(self) -> None:
        """Removes notes that are settled, and what killed writers left behind."""
        self._runs.merge_small_files()
        if notes := self._pending.scan():
            owed = self._owed()
            for path in () if len(owed) else self._fresh_path("").parent.glob("*.fresh"):
                files.discard(path)
            if len(owed):
                self._pending.write(
                    owed.append_column("curves", pa.nulls(len(owed), SCHEMA[-1].type))
                )
            for path in filter(has_our_name, notes):
                files.discard(path)
        for folder in ("runs", "pending", "checkpoints", "agents", "agents/best"):
            files.clear_abandoned(self.path / folder)

    def fresh_start(self, study: str) -> Any:
        """What `note_fresh_start` was given, if that study has been interrupted since."""
        with contextlib.suppress(OSError, ValueError):
            return json.loads(self._fresh_path(study).read_text("utf-8"))
        return None

    def note_fresh_start(self, study: str, start: Any) -> None:
        """A `start` of None says that the study has ended."""
        if start is None:
            return files.discard(self._fresh_path(study))
        files.write_atomically(self._fresh_path(study), json.dumps(start).encode())

    def _fresh_path(self, study: str) -> Path:
        return self.path / "pending" / f".{study}.fresh"

    def _owed(self) -> pa.Table:
        asked, finished = self._pending.rows(), self._runs.rows()["run_id"].combine_chunks()
        return asked.filter(pc.invert(pc.is_in(asked["run_id"], finished)))

    def record(self, run_id: str) -> dict[str, Any] | None:
        """The stored row of a run that was asked for, and whose note is not yet settled."""
        return next(
            iter(self._pending.rows().filter(pc.field("run_id") == run_id).to_pylist()), None
        )

    def finished(self, *columns: str) -> dict[str, tuple[Any, ...]]:
        """Some facts of every finished run, under its identity."""
        rows = self._runs.rows()
        facts = zip(*(rows[name].to_pylist() for name in columns), strict=True)
        return dict(zip(rows["run_id"].to_pylist(), facts, strict=True))

    def metric(self, name: str, run_ids: Iterable[str]) -> list[float]:
        """Its values in those of these runs that have it."""
        rows, wanted = self._runs.rows(), set(run_ids)
        values = pc.map_lookup(rows["metrics"], name, "first").to_pylist()
        pairs = zip(rows["run_id"].to_pylist(), values, strict=True)
        return [value for run_id, value in pairs if value is not None and run_id in wanted]

    def distinct(self, *columns: str) -> list[dict[str, Any]]:
        """The values that these columns take together, in runs that are finished or asked for."""
        rows = pa.concat_tables([*self._pending.scan().values(), self._runs.rows()])
        return rows.group_by(columns, use_threads=False).aggregate([]).to_pylist()

    def table(self, run_ids: Collection[str] | None = None) -> "pd.DataFrame":
        """The table of runs, missing ones included: all of them, or only those named."""
        from leadline.store.frame import to_frame  # Training has no need of pandas.

        rows = pa.concat_tables([self._runs.rows(), self._owed()])
        if run_ids is not None:
            rows = rows.filter(pc.is_in(rows["run_id"], pa.array(run_ids, pa.string())))
        order = ("agent", "env", "settings", "config_id", "seed")
        return to_frame(rows.sort_by([(name, "ascending") for name in order]))

    def curves(self, run_ids: Iterable[str]) -> dict[str, dict[str, np.ndarray]]:
        return self._runs.curves(run_ids)

    def save_checkpoint(
        self,
        run_id: str,
        arrays: dict[str, np.ndarray],
        marks: Mapping[str, str] | None = None,
        **facts: Any,
    ) -> None:
        facts |= {"run_id": run_id, "imports": marks or {}}
        files.write_arrays(self.checkpoint_path(run_id), arrays, facts)

    def checkpoint_marks(self, run_id: str) -> dict[str, str]:
        """What the run had used by the time of its checkpoint, if it has a sound one."""
        with contextlib.suppress(files.DamagedFile, FileNotFoundError):
            return files.read_arrays(self.checkpoint_path(run_id))[1].get("imports", {})
        return {}

    def drop_checkpoint(self, run_id: str) -> None:
        files.discard(self.checkpoint_path(run_id))

    def checkpoint(self, run_id: str) -> dict[str, np.ndarray] | None:
        path = self.checkpoint_path(run_id)
        try:
            return files.read_arrays(path)[0]
        except files.DamagedFile:
            set_aside(path, self._damaged, "Its run starts again")
        except FileNotFoundError:
            pass
        return None

    def checkpoint_path(self, run_id: str) -> Path:
        return self.path / "checkpoints" / f"{run_id}.npz"

    def agent_path(self, run_id: str, best: bool = False) -> Path:
        return self.path / ("agents/best" if best else "agents") / f"{run_id}.npz"
