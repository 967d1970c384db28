"""Scoring an agent's greedy policy or a baseline, without learning."""

import contextlib
import dataclasses
import itertools
import os
import re
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from leadline.analysis.stats.intervals import Interval, mean_interval
from leadline.config import baselines, registry
from leadline.config.agent_file import refuse_hidden
from leadline.config.building import build_env, find_env, split_by_owner
from leadline.config.requests import Request
from leadline.config.setups import Builder
from leadline.core.agent import Agent
from leadline.core.environment import Environment, HostEnvironment, Normalisers, Problem
from leadline.core.settings import settings_of
from leadline.core.task import OneHot, Task
from leadline.engines import rounds
from leadline.engines.episodes import SEED_OFFSET, Episode
from leadline.engines.jax.greedy import Game, jax_episodes
from leadline.engines.trees import unflatten
from leadline.envs import masking
from leadline.envs.bandits.encoder import Encoder
from leadline.envs.gymnasium import snapshots
from leadline.envs.gymnasium.environment import GymnasiumEnvironment
from leadline.envs.gymnasium.layers import layers_of
from leadline.envs.gymnasium.spaces import Codec
from leadline.errors import InputError
from leadline.parts.baselines import answering
from leadline.records.tabular import Tabular
from leadline.reports.progress import Progress
from leadline.store.migration import added_settings
from leadline.trained import greedy, saved_agents, videos
from leadline.trained.video_file import VideoFile

_MOST_EPISODES = 1_000_000


@dataclasses.dataclass(frozen=True)
class Evaluation(Tabular):
    """`score` is the mean return, and `score_interval` its 95% interval over episodes.

    `success_rate` means nothing without `success_defined`. `video` shows the first episode, if
    that was asked for. `reward_per_step` is for one that never ended. See `Results` for the rest.
    """

    episodes: int
    score: float
    score_interval: Interval | None
    success_rate: float
    success_defined: bool = True
    raw_return: float | None = None
    notes: tuple[str, ...] = ()
    video: Path | None = None
    reward_per_step: float | None = None


def evaluate(
    path: Any,
    env: Any,
    agent_class: str | type | None,
    settings: Mapping[str, Any],
    episodes: int,
    seed: int,
    progress: Progress,
    trust_code: bool | None = None,
    video_path: str | os.PathLike[str] | None = None,
) -> Evaluation:
    if not (1 <= episodes <= _MOST_EPISODES and 0 <= seed < SEED_OFFSET):
        raise InputError(
            f"episodes must be from 1 to {_MOST_EPISODES:,}, and seed from 0 to 2³¹ − 1."
        )
    video = None if video_path is None else VideoFile(video_path)
    if (baseline := _baseline(path)) is not None:
        agent, problem = _playing(baseline, env, settings)
        game = greedy.game_of(agent, None, problem, agent.task, seed, SEED_OFFSET + seed)
        with answering(agent, SEED_OFFSET + seed):
            return _play(game, problem, {}, [*problem.notes], episodes, progress, video)
    overrides = {"network": settings["agent.network"]} if "agent.network" in settings else {}
    settings = {name: value for name, value in settings.items() if name != "agent.network"}
    if hasattr(path, "observe"):
        (agent, arrays, origin), path = path._as_saved(), "The Explorer"
    else:
        read = saved_agents.read
        agent, arrays, origin = read(path, agent_class, overrides, trust_code, env, settings)
    if env is None and origin.env is None:
        raise InputError(f"{path} does not name an environment. Give the one to evaluate it on.")
    cls, source = find_env(origin.env if env is None else env)
    # Masks are used as they were in training. An Explorer's file does not tell how that was.
    as_trained = agent.task.masked or not (origin.env or origin.env_settings)
    settings, masks_wanted = masking.take_setting(settings, cls, as_trained)
    changed, values = split_by_owner(settings, type(agent), cls)
    if changed:
        raise InputError(
            "A saved agent's settings are fixed. Only env.NAME and agent.network can be set."
        )
    trained_with = added_settings(cls) | origin.env_settings
    same_kind = trained_with.keys() == settings_of(cls).keys()
    dropped = (
        ("log_dir",) if isinstance(source, str) or callable(source) else ("log_dir", "options")
    )
    inherited = {k: v for k, v in trained_with.items() if same_kind and k not in dropped}
    notes = []
    if env is not None and inherited.get("wrappers") and "wrappers" not in values:
        present = {type(layer).__name__ for layer in layers_of(source)}
        lacking = (x for x in inherited["wrappers"] if re.split("[:{]", x)[1] not in present)
        inherited["wrappers"] = wrappers = list(lacking)
        if wrappers:
            notes.append(f"The wrappers of training were applied: {', '.join(wrappers)}.")
    encoder = {"encoder": Encoder.from_json(origin.encoder)} if origin.encoder and same_kind else {}
    codec = (
        {"codec": Codec.from_json(origin.spaces)}
        if origin.spaces and cls is GymnasiumEnvironment
        else {}
    )
    refuse_hidden(inherited | values)
    problem = build_env(cls, source, inherited | values, **encoder, **codec)
    _check_fit(agent.task, problem.task)

    state = unflatten(jax.eval_shape(lambda: rounds.new_agent_state(agent, np.uint32(0))), arrays)
    learner, draws = state.learner, SEED_OFFSET + seed
    notes += problem.notes
    if isinstance(problem, GymnasiumEnvironment) and origin.spaces:
        notes += _other_spaces(Codec.from_json(origin.spaces), problem.codec)
    task = masking.task_for(problem, masks_wanted)
    game = greedy.game_of(agent, learner, problem, task, origin.seed, draws)
    return _play(game, problem, origin.normalisers, notes, episodes, progress, video)


def _baseline(given: Any) -> Any:
    """The name `random` or a policy in plain Python, unless a saved agent or Explorer is meant."""
    if not isinstance(given, str | os.PathLike):
        return None if hasattr(given, "observe") and not callable(given) else given
    name = os.fspath(given)
    return name if re.fullmatch(r"random|.+:\w+", name) and not Path(name).is_file() else None


def _playing(baseline: Any, env: Any, settings: Mapping[str, Any]) -> tuple[Agent, Problem]:
    rule = registry.find_rule(baseline)
    if rule is None and baseline != "random":
        raise InputError(f"{baseline!r} is not a saved agent, an Explorer, a function or random.")
    if env is None:
        raise InputError("A baseline names no environment. Give the one to evaluate it on.")
    setup = Builder().build(Request("random", env, settings=settings))
    if rule is None:
        return setup.agent, setup.env
    task, actors = setup.agent.task, setup.agent.actors
    return baselines.playing(rule, setup.env, find_env(env)[1], task, actors, travels=actors > 1)


def _play(
    game: Game,
    problem: Problem,
    normalisers: Normalisers,
    notes: list[str],
    episodes: int,
    progress: Progress,
    video: VideoFile | None,
) -> Evaluation:
    if isinstance(problem, HostEnvironment):
        if video and not isinstance(problem, GymnasiumEnvironment):
            raise videos.cannot_render(type(problem).__name__)
        camera = videos.camera(video) if video else None
        played = greedy.in_simulator(game, problem, normalisers, notes, camera)
    else:
        notes += masking.notes(problem, game.env.task)
        played = jax_episodes(game, 1)
    copied = isinstance(problem, GymnasiumEnvironment) and problem.portable
    with (
        video or contextlib.nullcontext(),
        snapshots.apart() if copied else contextlib.nullcontext(),
    ):
        if video and isinstance(problem, Environment):
            videos.film_in_jax(video, game, problem)
        scored = _score(played, episodes, game.limit, problem.has_success, notes, progress)
    if video:
        scored = dataclasses.replace(scored, notes=(*notes, *video.notes), video=video.path)
    progress.note(scored.notes)
    return scored


def _score(
    played: greedy.Episodes,
    count: int,
    limit: int,
    has_success: bool,
    notes: list[str],
    progress: Progress,
) -> Evaluation:
    episodes: list[Episode] = []
    try:
        for episode in itertools.islice(played, count):
            episodes.append(episode)
            progress.show(len(episodes), count, f"{len(episodes):,} of {count:,} episodes")
            if episode.endless:
                notes.append(
                    f"Episode {len(episodes)} did not end by itself, so it was cut after {limit:,} "
                    "steps, and no more were played."
                )
                break
    except SystemExit as error:
        raise InputError(f"The environment called sys.exit({error.code!r}).") from error
    finally:
        played.close()
    returns, successes = np.array([episode[:2] for episode in episodes], float).T
    raw = [episode.raw_return for episode in episodes if episode.raw_return is not None]
    return Evaluation(
        episodes=len(episodes),
        score=float(returns.mean()),
        score_interval=mean_interval(returns) if len(episodes) > 1 else None,
        success_rate=float(successes.mean()),
        success_defined=has_success or bool(successes.any()),
        raw_return=statistics.fmean(raw) if raw else None,
        notes=tuple(notes),
        reward_per_step=episodes[0].score / limit if episodes[0].endless else None,
    )


def _other_spaces(trained: Codec, offered: Codec) -> list[str]:
    if trained == offered:
        return []
    return [f"The agent trained with {trained}, but this environment has {offered}."]


def _check_fit(trained: Task, offered: Task) -> None:
    def described(task: Task) -> str:
        kind = "one-hot " if isinstance(task.observations, OneHot) else ""
        return f"{kind}observations of shape {task.observations.shape} and {task.described_actions}"

    if described(trained) != described(offered):
        raise InputError(
            f"The agent was trained with {described(trained)}, but this environment has "
            f"{described(offered)}."
        )
