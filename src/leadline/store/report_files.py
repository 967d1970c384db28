"""Putting a report's files in a store, in place of the last report's and of no one else's."""

import hashlib
import itertools
import logging
from pathlib import Path

from leadline.store.files import write_atomically

log = logging.getLogger("leadline")

# Has a line for each file of the last report: its name and checksum, or in 0.2 only its name.
MANIFEST = ".report-files"
_TITLE = b"<title>Leadline report</title>"
_COPYING_SECONDS = 10


class ReportFolder:
    """A file is ours while it holds what a report wrote. Once edited, it is the user's."""

    def __init__(self, folder: Path) -> None:
        self._folder, manifest = folder, folder / MANIFEST
        lines = manifest.read_text("utf-8", "replace").splitlines() if manifest.exists() else []
        self._ours: dict[str, str] = {}
        for pattern in ("report*.html", "figures/*", "tables/*"):
            for path in filter(Path.is_file, folder.glob(pattern)):
                name = path.relative_to(folder).as_posix()
                if any(line.startswith(f"{name} ") for line in lines):
                    ours = _line(name, path.read_bytes()) in lines
                elif name in lines:
                    ours = path.stat().st_mtime < manifest.stat().st_mtime + _COPYING_SECONDS
                else:  # A page from before checksums.
                    ours = name == "report.html" and " " not in "".join(lines)
                    ours = ours and _TITLE in path.read_bytes()
                if ours:
                    self._ours[name] = _line(name, path.read_bytes())

    def free_name(self, name: str) -> str:
        """`name`, or if a file of the user's has it, one such as `tables/results-2.tex`."""
        names = itertools.chain([name], (name.replace(".", f"-{n}.") for n in itertools.count(2)))
        return next(x for x in names if x in self._ours or not (self._folder / x).exists())

    def publish(self, files: dict[str, bytes]) -> None:
        """Wherever this is killed, the manifest knows both the old files and the new."""
        if yours := [name for name in files if self.free_name(name) != name]:
            log.warning("Kept your own %s. The report's have a number added.", ", ".join(yours))
        files = {self.free_name(name): content for name, content in files.items()}
        lines = [*itertools.starmap(_line, files.items()), *self._ours.values()]
        write_atomically(self._folder / MANIFEST, "\n".join(lines).encode())
        for name, content in files.items():
            write_atomically(self._folder / name, content)
        for name in self._ours.keys() - files.keys():
            (self._folder / name).unlink(missing_ok=True)


def _line(name: str, content: bytes) -> str:
    return f"{name} {hashlib.sha256(content).hexdigest()}"
