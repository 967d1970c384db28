"""A folder of immutable Parquet files, which any number of processes may share.

Each file is named after the checksum of its bytes, so damage anywhere in it is noticed.
"""

import concurrent.futures
import contextlib
import hashlib
import logging
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leadline.errors import StoreError
from leadline.store.files import check_format, discard, is_gone, write_atomically
from leadline.store.migration import with_later_columns
from leadline.store.schema import LIGHT_COLUMNS, SCHEMA

log = logging.getLogger("leadline")

_SMALL_BYTES = 4 * 2**20
_MOST_SMALL_FILES = 256


def first_of_each(rows: pa.Table) -> pa.Table:
    """Drops later copies of a run, which concurrent writers or a merge of stores can leave."""
    distinct = pc.unique(rows["run_id"])
    return rows if len(distinct) == len(rows) else rows.take(pc.index_in(distinct, rows["run_id"]))


def has_our_name(path: Path) -> bool:
    """A file under any other name is read if it holds runs, but is never moved or deleted."""
    return bool(re.fullmatch("[0-9a-f]{32}", path.stem))


def _is_foreign(path: Path) -> bool:
    try:
        return not {"format", "run_id", "config_id", "curves"} <= set(pq.read_schema(path).names)
    except (pa.ArrowException, OSError):
        return not has_our_name(path)


class Parts:
    def __init__(self, folder: Path, damaged: Path) -> None:
        self.folder, self._damaged = folder, damaged
        self._read: dict[Path, pa.Table | None] = {}  # Files never change, so each is read once.

    def write(self, rows: pa.Table) -> Path:
        sink = pa.BufferOutputStream()
        # With a name of its own, a merged file can never be one that another process is deleting.
        unique = rows.replace_schema_metadata({"nonce": secrets.token_hex(8)})
        pq.write_table(unique, sink, compression="zstd", row_group_size=1024)
        content = memoryview(sink.getvalue())
        path = self.folder / f"{hashlib.sha256(content).hexdigest()[:32]}.parquet"
        write_atomically(path, content)
        return path

    def scan(self) -> dict[Path, pa.Table]:
        """Every sound file's rows, without their curves."""
        # Another process may merge files as we read them, so go on until a listing holds no news.
        while True:
            listed = self._list()
            unread = [path for path in listed if path not in self._read]
            with concurrent.futures.ThreadPoolExecutor(2) as threads:
                loaded = threads.map(lambda path: self._load(path, LIGHT_COLUMNS), unread)
                self._read.update(zip(unread, loaded, strict=True))
            if not unread:
                self._read = {path: self._read[path] for path in listed}
                return {path: rows for path, rows in self._read.items() if rows is not None}

    def rows(self) -> pa.Table:
        empty = pa.Table.from_batches([], SCHEMA).select(LIGHT_COLUMNS)
        return first_of_each(pa.concat_tables([empty, *self.scan().values()]))

    def curves(self, run_ids: Iterable[str]) -> dict[str, dict[str, np.ndarray]]:
        wanted = pa.array(list(run_ids), pa.string())
        found: dict[str, dict[str, np.ndarray]] = {}
        for path, light in self.scan().items():
            if not pc.any(pc.is_in(light["run_id"], wanted)).as_py():
                continue
            try:
                rows = pq.ParquetFile(path).read(["run_id", "curves"])
            except OSError as error:
                if not is_gone(error):
                    raise
                return self.curves(wanted.to_pylist())
            rows = rows.filter(pc.is_in(rows["run_id"], wanted))
            for run_id, curves in zip(rows["run_id"].to_pylist(), rows["curves"], strict=True):
                pairs = zip(curves.values.field(0).to_pylist(), curves.values.field(1), strict=True)
                found.setdefault(run_id, {name: x.values.to_numpy() for name, x in pairs})
        return found

    def merge_small_files(self, at_least: int = _MOST_SMALL_FILES) -> None:
        """Keeps opening fast. Each merged file is written whole before its sources are deleted."""
        sizes = {}
        for path in filter(has_our_name, self._list()):
            with contextlib.suppress(OSError):
                sizes[path] = path.stat().st_size
        small = [path for path, size in sizes.items() if size < _SMALL_BYTES]
        if len(small) < at_least:
            return
        groups = np.cumsum([sizes[path] for path in small]) // (4 * _SMALL_BYTES)
        for group in np.unique(groups):
            paths = [small[index] for index in np.flatnonzero(groups == group)]
            sound = {p: rows for p in paths if (rows := self._load(p, SCHEMA.names)) is not None}
            if len(sound) > 1:
                self.write(first_of_each(pa.concat_tables(sound.values())))
                for path in sound:
                    discard(path)

    def _list(self) -> list[Path]:
        return sorted(self.folder.glob("[!.]*.parquet"))

    def _load(self, path: Path, columns: list[str]) -> pa.Table | None:
        renamed = not has_our_name(path)
        if renamed and _is_foreign(path):
            return None
        try:
            content = path.read_bytes()
        except OSError as error:
            if is_gone(error):
                return None
            raise StoreError(f"Cannot read {path}: {error.strerror}.") from None
        sound = hashlib.sha256(content).hexdigest().startswith(path.stem)
        if sound or renamed:
            try:
                rows = pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)
                check_format(path, pc.max(rows["format"]).as_py() or 0)
                rows = with_later_columns(rows)
                return rows.select(columns).cast(pa.schema(map(SCHEMA.field, columns)))
            except (pa.ArrowException, OSError, KeyError) as error:
                if sound or isinstance(error, MemoryError):
                    raise StoreError(f"Cannot read {path}: {error}") from None
        if not (renamed or _is_foreign(path)):
            set_aside(path, self._damaged, "Any runs in it will be redone when next asked for")
        return None


def set_aside(path: Path, folder: Path, consequence: str) -> None:
    try:
        folder.mkdir(exist_ok=True)
        path.replace(folder / path.name)
        where = f"was moved to {folder}"
    except OSError:
        where = "is ignored"
    log.warning("%s is damaged and %s. %s.", path, where, consequence)
