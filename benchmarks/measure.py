"""Running `leadline` as a user would, and measuring it from outside."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from typing import Any

import psutil

LEADLINE = [sys.executable, "-m", "leadline"]


def run(command: str) -> dict[str, Any]:
    """What a training command prints, in a new store, with its `seconds` and `peak_bytes`."""
    with tempfile.TemporaryDirectory() as store:
        words = [*LEADLINE, *command.split(), "--json", "--out", store]
        output, seconds, peak = watch(words)
    return json.loads(output) | {"seconds": seconds, "peak_bytes": peak}


def watch(words: list[str]) -> tuple[str, float, int]:
    """A command's output, its wall time, and the peak of its processes' summed resident memory."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(words, stdout=output, stderr=subprocess.DEVNULL)
        while True:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(psutil.TimeoutExpired):
                if process.wait(0.2):
                    raise RuntimeError(f"This failed: {' '.join(words)}")
                break
        output.seek(0)
        return output.read(), time.perf_counter() - started, peak


def steps_per_second(command: str) -> float:
    result = run(command)
    return result["env_steps"] / result["train_seconds"]


def microseconds_per_member_update(command: str) -> float:
    result = run(command)
    return 1e6 * result["train_seconds"] / result["member_updates"]
