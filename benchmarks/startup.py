"""A warm command whose runs are all stored, against an earlier release, side by side.

Usage: python benchmarks/startup.py PYTHON [CASE...]

That Python has the release installed. Each version first trains the runs into a store of its own.
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = {
    "gymnasium": "dqn gymnasium:CartPole-v1 --steps 600",
    "deep-sea": "prior-dqn deep-sea --preset scaling-study --set env.size=6 --episodes 200",
    # An option may name a file, so such a study is built again each time.
    "options": 'dqn gymnasium:CartPole-v1 --steps 600 --set env.options={"render_mode":null}',
}
REPEATS = 3


def timed(python: str, case: str, store: Path) -> tuple[float, float, str]:
    """The command's wall time, its CPU time, and what it printed."""

    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    words = [python, "-m", "leadline", "run", *CASES[case].split(), "--out", str(store)]
    wall, cpu = time.perf_counter(), cpu_seconds()
    output = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - wall, cpu_seconds() - cpu, output


def compare(case: str, release: str, folder: Path) -> None:
    versions = {"release": release, "present": sys.executable}
    for name, python in versions.items():
        timed(python, case, folder / name)
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in versions}
    for _ in range(REPEATS):
        for name, python in versions.items():
            wall, cpu, output = timed(python, case, folder / name)
            if "Trained" in output:
                raise RuntimeError(f"The {name} version did not find its runs stored: {output}")
            times[name].append((wall, cpu))
    for index, clock in enumerate(("wall", "CPU")):
        then, now = (statistics.median(pair[index] for pair in times[name]) for name in versions)
        print(f"{case}, {clock}: release {then:.2f} s, present {now:.2f} s, ratio {now / then:.2f}")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= CASES.keys():
        sys.exit(f"{__doc__}\nThe cases are: {', '.join(CASES)}.")
    for case in sys.argv[2:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            compare(case, sys.argv[1], Path(folder))
