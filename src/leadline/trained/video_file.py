"""Writing pictures to a video file, which is either whole or absent."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np

from leadline.errors import InputError, StoreError, import_extra
from leadline.store.files import output_path, write_atomically

MOST_FRAMES = 10_000
_EVEN_SIDES = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p"
# With a palette for each frame, ffmpeg need not hold them all.
_PALETTES = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_FORMATS = {
    ".mp4": f"{_EVEN_SIDES} -c:v libx264 -crf 20",
    ".webm": f"{_EVEN_SIDES} -c:v libvpx-vp9 -crf 30 -b:v 0",
    ".gif": f"-vf {_PALETTES} -fpsmax 50",  # Browsers slow down a GIF that asks for more.
}


class VideoFile:
    """Making one checks its name. It is written when its `with` block ends without an error."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.frames = output_path(path, *_FORMATS), 0
        # imageio-ffmpeg's own writer never checks ffmpeg's exit status.
        self._program = import_extra("imageio_ffmpeg", "video", "A video").get_ffmpeg_exe()
        self.notes: tuple[str, ...] = ()

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory()
        self._draft = Path(self._folder.name, "video" + self.path.suffix.lower())
        return self

    def has_room(self) -> bool:
        """Ask only when there is another picture, since a refusal is noted."""
        if self.frames >= MOST_FRAMES:
            self.notes = (f"The video stops after {MOST_FRAMES:,} frames.",)
        return not self.notes

    def add(self, picture: Any, per_second: float) -> None:
        frame = _as_rgb(picture)
        if not self.frames:
            size = f"{frame.shape[1]}x{frame.shape[0]}"
            words = f"-v error -f rawvideo -pix_fmt rgb24 -s {size} -r {float(per_second)} -i -"
            command = [self._program, *f"{words} {_FORMATS[self._draft.suffix]}".split()]
            self._ffmpeg: Any = subprocess.Popen([*command, self._draft], stdin=subprocess.PIPE)
        elif frame.shape != self._last.shape:
            raise InputError(
                f"render gave a picture of shape {frame.shape} after one of {self._last.shape}. "
                "A video needs them all alike."
            )
        self._last: np.ndarray = frame
        self._per_second, self.frames = per_second, self.frames + 1
        with contextlib.suppress(OSError):  # If ffmpeg has failed, its exit status will tell.
            self._ffmpeg.stdin.write(frame.data)

    def __exit__(self, kind: type | None, *error: object) -> None:
        with self._folder:
            if self.frames:
                # The last picture stays for a second, or a player would hardly show it.
                self._ffmpeg.communicate(self._last.tobytes() * round(self._per_second))
            if self.frames and not kind:
                if self._ffmpeg.returncode:
                    raise StoreError(f"Cannot write {self.path}: ffmpeg failed, as it says above.")
                write_atomically(self.path, self._draft.read_bytes())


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
