"""Putting a report's files in a store, in place of the last report's."""

from pathlib import Path

from leadline.store.files import write_atomically

# Lists the files of the last report, so that the next removes those and none of the user's.
MANIFEST = ".report-files"


def publish(folder: Path, files: dict[str, bytes]) -> None:
    manifest = folder / MANIFEST
    earlier = manifest.read_text("utf-8", "replace").splitlines() if manifest.exists() else []
    for path in [*folder.glob("figures/*"), *folder.glob("tables/*")]:
        if (name := path.relative_to(folder).as_posix()) in earlier and name not in files:
            path.unlink(missing_ok=True)
    for name, content in {MANIFEST: "\n".join(files).encode(), **files}.items():
        write_atomically(folder / name, content)
