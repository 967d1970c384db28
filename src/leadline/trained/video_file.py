"""Writing pictures to a video file, which is either whole or absent."""

import contextlib
import os
import secrets
from collections.abc import Generator
from pathlib import Path
from typing import Any, Self

import numpy as np

from leadline.errors import InputError, StoreError, import_extra

MOST_FRAMES = 10_000
_HELD_SECONDS = 1  # The last picture stays, or a player would hardly show it.
_EVEN_SIDES = "pad=ceil(iw/2)*2:ceil(ih/2)*2"
# With a palette for each frame, ffmpeg need not hold them all.
_PALETTES = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_FORMATS = {
    ".mp4": ("libx264", "yuv420p", ["-vf", _EVEN_SIDES, "-crf", "20"]),
    ".webm": ("libvpx-vp9", "yuv420p", ["-vf", _EVEN_SIDES, "-crf", "30", "-b:v", "0"]),
    ".gif": ("gif", "pal8", ["-vf", _PALETTES]),
}
_FASTEST_GIF = 50  # Frames per second. Browsers slow down any that asks for more.


class VideoFile:
    """Making one checks its name. It is written when its `with` block ends without an error."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._suffix = self.path.suffix.lower()
        if self._suffix not in _FORMATS:
            raise InputError(f"Cannot write {path}: its name must end in .mp4, .webm or .gif.")
        if not self.path.parent.is_dir() or self.path.is_dir():
            raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")
        if not os.access(self.path.parent, os.W_OK):
            raise InputError(f"Cannot write {path}: its folder is read-only.")
        self._ffmpeg = import_extra("imageio_ffmpeg", "video", "A video")
        self._partial = self.path.absolute().with_name(f".{secrets.token_hex(8)}{self._suffix}")
        self._writer: Generator[None, Any, None] | None = None
        self._last, self.frames = np.zeros(0, np.uint8), 0
        self.notes: tuple[str, ...] = ()

    def has_room(self) -> bool:
        """Ask only when there is another picture, since a refusal is noted."""
        if self.frames >= MOST_FRAMES:
            self.notes = (
                f"The video stops after {MOST_FRAMES:,} frames, before the episode does.",
            )
        return not self.notes

    def add(self, picture: Any, per_second: float) -> None:
        frame = _as_rgb(picture)
        if self._writer is None:
            self._writer, self._per_second = self._open(frame, per_second), per_second
        elif frame.shape != self._last.shape:
            raise InputError(
                f"render gave a picture of shape {frame.shape} after one of {self._last.shape}. "
                "A video needs them all alike."
            )
        self._last, self.frames = frame, self.frames + 1
        self._send()

    def _open(self, frame: np.ndarray, per_second: float) -> Generator[None, Any, None]:
        codec, pixels, options = _FORMATS[self._suffix]
        if self._suffix == ".gif" and per_second > _FASTEST_GIF:
            options = [*options, "-r", str(_FASTEST_GIF)]
        # Otherwise it runs Python in a fork of this process, which JAX's threads can deadlock.
        os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
        writer = self._ffmpeg.write_frames(
            str(self._partial),
            frame.shape[1::-1],
            pix_fmt_out=pixels,
            fps=per_second,
            quality=None,
            codec=codec,
            macro_block_size=1,
            ffmpeg_log_level="error",
            output_params=options,
        )
        writer.send(None)
        return writer

    def _send(self) -> None:
        assert self._writer is not None
        try:
            self._writer.send(self._last)
        except OSError:
            raise self._failure() from None

    def _failure(self) -> StoreError:
        return StoreError(f"Cannot write {self.path}: ffmpeg failed, as it says above.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        if self._writer is None:
            return
        try:
            with contextlib.closing(self._writer):
                for _ in range(0 if kind else round(_HELD_SECONDS * self._per_second)):
                    self._send()
            if not kind:
                if not (self._partial.exists() and self._partial.stat().st_size):
                    raise self._failure()
                self._partial.replace(self.path)
        finally:
            self._partial.unlink(missing_ok=True)


def _as_rgb(picture: Any) -> np.ndarray:
    frame = np.asarray(picture)
    if not (
        frame.ndim == 3 and frame.shape[2] in (3, 4) and frame.dtype == np.uint8 and frame.size
    ):
        given = "None" if picture is None else f"{frame.dtype} values of shape {frame.shape}"
        raise InputError(
            f"render gave {given}, but a video needs uint8 values of shape (height, width, 3)."
        )
    return np.array(frame[..., :3], order="C")
