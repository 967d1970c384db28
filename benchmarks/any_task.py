"""The `jax` engine beside its peers. Run it on an idle machine, and compare only within one run.

Usage: python benchmarks/any_task.py PEER_PYTHON RELEASE_PYTHON NAME...

The first Python has stable-baselines3, rl_zoo3, gymnasium[box2d], sbx-rl, rejax and rltools[mkl].
The second has Leadline 0.2.
"""

import functools
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import measure
from speed import REPEATS, script, spread

# Gymnasium's own thresholds.
THRESHOLDS = {"CartPole-v1": 475, "MountainCar-v0": -110, "Acrobot-v1": -100, "LunarLander-v3": 200}
SEEDS, PATIENCE = 3, 15
CARTPOLE = "gymnasium:CartPole-v1"


def _side_by_side(unit: str, measures: dict[str, Callable[[], float]], digits: int = 0) -> None:
    """Each measure, and its ratio to the first."""
    rounds = [[take() for take in measures.values()] for _ in range(REPEATS)]
    for index, name in enumerate(measures):
        own, ratios = zip(*((x[index], x[index] / x[0]) for x in rounds), strict=True)
        print(f"{name}: {spread(own, digits)} {unit}, ratio {spread(ratios, 2)}", flush=True)


def _figure(python: str, *words: object) -> Callable[[], float]:
    return lambda: float(script(python, *words).split()[-1])


def peers(peer: str, _: str) -> None:
    """One seed of CartPole, with two layers of 64, a batch of 64 and one update in four steps."""
    ours = functools.partial(_figure, sys.executable, "subclass_step.py")
    measures = {
        "Stable-Baselines3": _figure(peer, "sb3_dqn.py", "sb3", 4000),
        "SBX": _figure(peer, "sb3_dqn.py", "sbx", 4000),
        "rejax": _figure(peer, "rejax_dqn.py", 12_000),
        "A subclass of a plain dqn": ours("subclass", f"dqn,{CARTPOLE},60000"),
        "dqn": ours("built-in", f"steady-dqn,{CARTPOLE},40000"),
        "scout-dqn": ours("built-in", f"scout-dqn,{CARTPOLE},30000"),
    }
    _side_by_side("steps/s", measures)


def _against_release(release: str, kind: str, cases: list[str]) -> None:
    sides = (release, "built-in"), (sys.executable, kind)
    rounds = [
        [script(python, "subclass_step.py", own, *cases).split() for python, own in sides]
        for _ in range(REPEATS)
    ]
    for index, case in enumerate(cases):
        theirs, ours = ([float(each[side][index]) for each in rounds] for side in range(2))
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(f"{case}: {spread(ours, 0)} steps/s, ratio {spread(ratios, 2)}", flush=True)


def subclasses(_: str, release: str) -> None:
    """A user's empty subclass of each agent, beside the release's hand-written kernel for it."""
    budgets = {"dqn": 60_000, "prior-dqn": 12_000}
    cases = [f"{x},{env},{steps}" for x, steps in budgets.items() for env in (CARTPOLE, "cartpole")]
    _against_release(release, "subclass", cases)


def images(_: str, release: str) -> None:
    """A plain `dqn` on MinAtar's Breakout, beside the release."""
    _against_release(release, "built-in", ["dqn,gymnax:Breakout-MinAtar,8000"])


def first_step(_: str, release: str) -> None:
    """Wall time of a command with a budget of one step, in a new store, with a warm cache."""

    def seconds(python: str) -> float:
        with tempfile.TemporaryDirectory() as store:
            command = f"-m leadline run scout-dqn {CARTPOLE} --steps 1 --out {store}"
            return measure.watch([python, *command.split()])[1]

    pythons = {"The release": release, "This version": sys.executable}
    for python in pythons.values():
        seconds(python)
    _side_by_side("s", {name: functools.partial(seconds, x) for name, x in pythons.items()}, 2)


def explorer(*_: str) -> None:
    """One `act` and one `observe` of an `Explorer`."""
    agents = "dqn", "scout-dqn"
    _side_by_side("µs", {x: _figure(sys.executable, "explorer_step.py", x) for x in agents})


def pendulum(peer: str, _: str) -> None:
    """Training time until a greedy -165, beside RLtools' SAC. Each repeat has its own seed."""

    def timer(python: str, library: str) -> Callable[[], float]:
        seeds = iter(range(REPEATS))
        return lambda: float(script(python, "pendulum.py", library, next(seeds)).split()[-2])

    sides = {"RLtools": timer(peer, "rltools"), "scout-dqn": timer(sys.executable, "leadline")}
    _side_by_side("s", sides, 2)


def _until(name: str, seed: int) -> tuple[float, float]:
    """The command's wall time, and its steps."""
    with tempfile.TemporaryDirectory() as folder:
        study = f'agent = "scout-dqn"\nenv = "gymnasium:{name}"\nfirst_seed = {seed}\n'
        (file := Path(folder, "study.toml")).write_text(f"{study}until_return = {THRESHOLDS[name]}")
        result = measure.run(f"sweep {file}")
    return result["seconds"], result["steps_to_return"]


def solving(peer: str, _: str) -> None:
    """Wall time of `--until-return` with a warm cache, beside RL Zoo's DQN under the same rule.

    Where that has taken `PATIENCE` times as long it is stopped, and the ratio is an upper bound.
    """
    ratios = []
    for name, wanted in THRESHOLDS.items():
        measure.run(f"run scout-dqn gymnasium:{name} --until-return -1e9")
        for seed in range(SEEDS):
            ours, steps = _until(name, seed)
            words = [peer, Path(__file__).with_name("sb3_dqn.py"), name, wanted, seed]
            output, theirs, _ = measure.watch(list(map(str, [*words, PATIENCE * ours])))
            taken, solved = map(int, output.split())
            ratios.append(ours / theirs)
            print(
                f"{name}, seed {seed}: scout-dqn {ours:.1f} s for {steps:.0f} steps; "
                f"Stable-Baselines3 {theirs:.1f} s for {taken}{', and not there' * (not solved)}",
                flush=True,
            )
        print(f"{name}: ratio {spread(ratios[-SEEDS:], 3)}", flush=True)
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    every = peers, subclasses, images, first_step, explorer, pendulum, solving
    benchmarks = {f.__name__: f for f in every}
    for chosen in sys.argv[3:] or benchmarks:
        print(f"\n{chosen}: {benchmarks[chosen].__doc__.splitlines()[0]}", flush=True)
        benchmarks[chosen](*sys.argv[1:3])
