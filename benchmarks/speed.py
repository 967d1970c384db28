"""Leadline's speed and memory. Run it on an idle machine, and compare only within one run.

Usage: python benchmarks/speed.py [NAME...] [--mnist FOLDER] [--peer-python PATH]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import measure

HERE = Path(__file__).parent
REPEATS = 5


def ensemble(size: int, members: int) -> str:
    return (
        f"run prior-dqn deep-sea --preset scaling-study --set env.size={size} "
        f"--set agent.ensemble_size={members} --episodes 10000"
    )


STANDARD = ensemble(20, 10)


def script(python: str, name: str, *arguments: object) -> str:
    words = [python, str(HERE / name), *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def spread(values: Sequence[float], digits: int = 1) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def ratio(_: argparse.Namespace) -> None:
    """The dense baseline's time per member-update over the kernel's."""
    times: dict[str, list[float]] = {"dense": [], "kernel": []}
    for _repeat in range(REPEATS):
        times["dense"].append(float(script(sys.executable, "dense_baseline.py")))
        times["kernel"].append(measure.microseconds_per_member_update(f"{STANDARD} --seeds 8"))
    for name, values in times.items():
        ratios = [dense / ours for dense, ours in zip(times["dense"], values, strict=True)]
        print(f"{name}: {spread(values, 2)} µs per member-update, ratio {spread(ratios)}")


def gpu(_: argparse.Namespace) -> None:
    """The JAX engine as its batch grows, beside the dense baseline on the same device."""
    print(f"dense: {script(sys.executable, 'dense_baseline.py').strip()} µs per member-update")
    for seeds in (8, 512):
        command = f"{STANDARD} --seeds {seeds} --engine jax --device gpu"
        time = measure.microseconds_per_member_update(command)
        print(f"jax, {seeds} seeds: {time:.3f} µs per member-update")


def growth(_: argparse.Namespace) -> None:
    """The kernel's cost per member-update as n, K and the number of seeds grow."""
    cases = [
        (20, 10, 8),
        (10, 10, 8),
        (40, 10, 8),
        (20, 2, 8),
        (20, 40, 8),
        (40, 20, 8),
        (20, 10, 32),
    ]
    for size, members, seeds in cases:
        command = f"{ensemble(size, members)} --seeds {seeds}"
        time = measure.microseconds_per_member_update(command)
        print(f"n={size}, K={members}, {seeds} seeds: {time:.2f} µs per member-update")


def arithmetic(_: argparse.Namespace) -> None:
    """The kernel's matrix products against NumPy's on large matrices, on one core."""
    with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
        peak, ours = map(float, script(sys.executable, "arithmetic.py").split())
    print(f"kernel: {ours:.0f} GFLOP/s, or {ours / peak:.0%} of NumPy's {peak:.0f}")


def bsuite(options: argparse.Namespace) -> None:
    """The `bsuite` preset beside bsuite's own `boot_dqn`, on DeepSea 20."""
    theirs = float(script(options.peer_python, "bsuite_boot_dqn.py"))
    print(f"bsuite: {theirs:.1f} steps/s")
    for seeds in (1, 4):
        command = f"run prior-dqn deep-sea --preset bsuite --set env.size=20 --seeds {seeds}"
        ours = measure.steps_per_second(f"{command} --episodes 500")
        print(f"kernel, {seeds} seeds: {ours:,.0f} steps/s, {ours / theirs:.0f} times as many")


def cores(_: argparse.Namespace) -> None:
    """The kernel's throughput on two cores over that on one."""
    gains = []
    for _repeat in range(REPEATS):
        one, two = (
            measure.steps_per_second(f"{STANDARD} --seeds 16 --workers {n}") for n in (1, 2)
        )
        gains.append(two / one)
    print(f"two cores over one: {spread(gains, 2)}")


def memory(options: argparse.Namespace) -> None:
    """Peak resident memory, summed over all processes."""
    cell = "run prior-dqn deep-sea --preset scaling-study --seeds 32 --set env.size=40"
    cell += " --set agent.ensemble_size=40 --episodes"
    commands = {f"n=40, K=40, 32 seeds, {n} episodes": f"{cell} {n}" for n in (200, 2000)}
    if options.mnist:
        commands["8 MNIST seeds, replay 100,000"] = (
            "run bayesian-dqn mnist --preset bayesian-study --seeds 8 --steps 15000 "
            f"--set agent.replay_capacity=100000 --set env.path={options.mnist}"
        )
    for name, command in commands.items():
        print(f"{name}: {measure.run(command)['peak_bytes'] / 1e9:.2f} GB")


def startup(_: argparse.Namespace) -> None:
    """How long `leadline --help` takes."""

    def ask() -> None:
        subprocess.run([*measure.LEADLINE, "--help"], capture_output=True, check=True)

    print(f"--help: {spread(timeit.repeat(ask, number=1, repeat=5), 2)} s")


def bayesian(_: argparse.Namespace) -> None:
    """`bayesian-dqn` beside `dqn` on DeepSea 20, both on the JAX engine."""
    task = "deep-sea --preset bayesian-study --set env.size=20 --steps 200000 --seeds 2"
    task += " --engine jax"
    plain, ours = (
        measure.steps_per_second(f"run {name} {task}") for name in ("dqn", "bayesian-dqn")
    )
    print(f"dqn: {plain:,.0f} steps/s; bayesian-dqn: {ours:,.0f}, or {ours / plain:.2f} of that")


def store(_: argparse.Namespace) -> None:
    """Whole commands on a large store: a sweep that finds every run done, and a fit."""
    for runs in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder = f"{scratch}/store"
            script(sys.executable, "large_store.py", folder, runs)
            for words in (["sweep", f"{folder}/study.toml", "--out", folder], ["fit", folder]):
                _output, seconds, peak = measure.watch([*measure.LEADLINE, *words])
                print(f"{runs:,} runs, {words[0]}: {seconds:.1f} s, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    on_a_cpu = {
        f.__name__: f
        for f in (ratio, growth, arithmetic, cores, memory, startup, bsuite, bayesian, store)
    }
    benchmarks = on_a_cpu | {"gpu": gpu}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"any of {', '.join(benchmarks)}; by default all but gpu"
    )
    parser.add_argument("--mnist", help="a folder of IDX files, for the memory benchmark")
    parser.add_argument(
        "--peer-python",
        default=sys.executable,
        help="has bsuite, dm-haiku, optax and rlax",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - benchmarks.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    for chosen in arguments.names or on_a_cpu:
        print(f"\n{chosen}: {benchmarks[chosen].__doc__}", flush=True)
        benchmarks[chosen](arguments)
