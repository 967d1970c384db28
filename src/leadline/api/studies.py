"""Functions that train or play agents. Each imports what it needs, since that takes seconds."""

import dataclasses
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leadline.api import DEFAULT_STORE
from leadline.studies.options import Options
from leadline.studies.results import Estimate, Imported, Results

if TYPE_CHECKING:
    from leadline.studies.reproductions import Reproduction
    from leadline.trained.evaluation import Evaluation

PathLike = str | os.PathLike[str]
Study = PathLike | Mapping[str, Any]
_OPTIONS = [field.name for field in dataclasses.fields(Options)]


def run(
    agent: Any,
    env: Any,
    *,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int = 1,
    episodes: int | None = None,
    steps: int | None = None,
    until_discovery: bool = False,
    milestones: bool = False,
    until: str | None = None,
    until_return: float | None = None,
    eval_every: int | None = None,
    eval_episodes: int | None = None,
    start_from: PathLike | None = None,
    engine: str = "auto",
    out: PathLike = DEFAULT_STORE,
    workers: int | None = None,
    keep_agents: bool = False,
    tensorboard: bool = False,
    callback: Callable[[Any], object] | None = None,
    fresh: bool = False,
    device: str = "auto",
    progress: bool = True,
) -> Results:
    """Trains one configuration with seeds 0 to `seeds` − 1, reusing what the store `out` holds.

    `agent` is a name, a class or a baseline: "random", a function of the observation, or an
    `Explorer`. `env` is a name, a class, a Gymnasium instance or a DataFrame.
    `settings` has keys such as "agent.learning_rate" and "env.size". On DeepSea, `milestones`
    measures when each run is "learnt" and "solved", and `until` also stops it at one of the two.
    `until_return` stops a run once fresh episodes confirm that greedy return. With no budget, its
    schedules then run over periods of 20,000 steps, 40,000 and so on, up to 1,260,000 in all.
    `eval_every` plays `eval_episodes` greedy episodes after so many steps, and at the end.
    `start_from` is a saved agent or a checkpoint to train further.
    `fresh` trains again, and keeps the stored runs apart from the new. `device` is "auto", "cpu" or
    "gpu".
    """
    study = {**locals(), "agent": [agent], "env": [env], "set": settings or {}}
    del study["settings"]
    return sweep(study, **{name: study.pop(name) for name in _OPTIONS if name in study})


def sweep(
    study: Study,
    *,
    out: PathLike = DEFAULT_STORE,
    workers: int | None = None,
    scheduler: Any = None,
    keep_agents: bool = False,
    tensorboard: bool = False,
    callback: Callable[[Any], object] | None = None,
    checkpoint_seconds: float = 5.0,
    fresh: bool = False,
    device: str = "auto",
    progress: bool = True,
) -> Results:
    """Runs or continues a study: a TOML file, or a dictionary with the same keys.

    `scheduler` is the address of a Dask scheduler, or a Dask client or cluster.
    `callback` is given each point of each curve, in this process, as runs go.
    """
    options, started = _options(locals()), time.perf_counter()
    from leadline.studies import running

    results = running.execute(_loaded(study), options)
    return dataclasses.replace(results, wall_seconds=time.perf_counter() - started)


def estimate(
    study: Study,
    *,
    out: PathLike = DEFAULT_STORE,
    workers: int | None = None,
    scheduler: Any = None,
    keep_agents: bool = False,
    fresh: bool = False,
    device: str = "auto",
) -> Estimate:
    """Checks a study, and says what `sweep` would have to do. Trains nothing."""
    options = _options(locals())
    from leadline.studies import running

    return running.estimate(_loaded(study), options)


def reproduce(
    thesis: str,
    *,
    agent: str | type | None = None,
    quick: bool = False,
    check: bool = False,
    seeds: int | None = None,
    mnist: PathLike | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    dry_run: bool = False,
    fresh: bool = False,
    device: str = "auto",
    progress: bool = True,
) -> "Reproduction | Estimate":
    """Runs the study of "scaling-law" or "bayesian-dqn", and writes its report in the store.

    `seeds` caps the seeds of each configuration. A later call with more reuses these runs. `check`
    runs only 16 cells of the scaling law. A `dry_run` returns what `estimate` does.
    "bsuite-exploration" scores any `agent`, by default "scout-dqn", on bsuite's three experiments.
    """
    from leadline.api.results import report
    from leadline.reports.progress import Progress
    from leadline.studies import reproductions

    variant = reproductions.variant_for(quick, check)
    study, notes = reproductions.study_for(thesis, variant, mnist, seeds, agent)
    for note in notes:
        Progress(quiet=not progress).say(note)
    out = f"leadline-{thesis}" if out is None else out
    where: Any = {"out": out, "workers": workers, "scheduler": scheduler, "fresh": fresh}
    where["device"] = device
    if dry_run:
        return estimate(study, **where)
    results = sweep(study, **where, progress=progress)
    page = report(results.store, progress=progress)
    return reproductions.Reproduction(**vars(results), report=page, _thesis=thesis, _check=check)


def evaluate(
    path: Any,
    env: Any = None,
    *,
    agent: str | type | None = None,
    settings: Mapping[str, Any] | None = None,
    episodes: int = 100,
    seed: int = 0,
    trust_code: bool | None = None,
    video: PathLike | None = None,
    progress: bool = True,
) -> "Evaluation":
    """Scores a saved agent's greedy policy, by default on the environment it trained on.

    In place of its `path`, give an `Explorer`, "random" or any function of the observation.
    Give `agent` if it is of your own class, and that has moved. Code that the file names runs
    if you wrote the file, or with `trust_code`. `video` is an .mp4, .webm or .gif file
    in which to show the first episode.
    """
    from leadline.config.study_file import flattened
    from leadline.execution import devices
    from leadline.reports.progress import Progress
    from leadline.trained import evaluation

    devices.leave_gpu_memory_free()
    with Progress(quiet=not progress) as bar, devices.computing_on(None):
        changes = flattened(settings or {})
        return evaluation.evaluate(
            path, env, agent, changes, episodes, seed, bar, trust_code, video
        )


def import_runs(
    paths: PathLike | Iterable[PathLike],
    *,
    env: Any,
    steps: int,
    agent: str = "",
    settings: Mapping[str, Any] | None = None,
    out: PathLike = DEFAULT_STORE,
) -> Imported:
    """Adds other libraries' runs to a store, as seeds of `agent`, up to the budget `steps`.

    Each path is one run of Stable-Baselines3, as a folder or a file, or else a tidy table.
    `env` and `settings` are as for `run`, and say which task they belong to.
    """
    from leadline.config.study_file import parse_study
    from leadline.execution import devices
    from leadline.store.folder import Store
    from leadline.studies import importing

    devices.leave_gpu_memory_free()
    (part,) = parse_study({"agent": agent, "env": [env], "steps": steps, "set": settings or {}})
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = [Path(path).expanduser().resolve() for path in paths]
    return importing.import_runs(files, agent, env, part.set, int(steps), Store(out))


def describe(name: str | None = None) -> dict[str, Any]:
    """The agents, environments and presets; or the settings of the one named."""
    from leadline.config import catalogue

    return catalogue.describe(name)


def _options(arguments: Mapping[str, Any]) -> Options:
    return Options(**{name: arguments[name] for name in _OPTIONS if name in arguments})


def _loaded(study: Study) -> Mapping[str, Any]:
    if isinstance(study, Mapping):
        return study
    from leadline.config.study_file import read_study

    return read_study(study)
