"""What the simulators for single and for vector environments share."""

import abc
import contextlib
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np

from leadline.core.environment import Normalisers, Simulator
from leadline.core.global_random import seed_global_random
from leadline.core.keys import host_stream
from leadline.envs import masking
from leadline.envs.adapting import Held
from leadline.envs.gymnasium import masks
from leadline.envs.gymnasium.filming import Filmed
from leadline.envs.gymnasium.following import Original
from leadline.envs.gymnasium.layers import layers_of
from leadline.envs.gymnasium.normalisers import (
    freeze_normalisers,
    read_normalisers,
    record_raw_returns,
)
from leadline.envs.gymnasium.spaces import Codec
from leadline.envs.rules import Rule
from leadline.errors import InputError
from leadline.identity import observing
from leadline.identity.pickling import is_unseeded

SUCCESS_KEYS = ("is_success", "success")
_OPENING_STEPS = 200


class Rules(NamedTuple):
    """Leadline itself truncates episodes at `limit` steps, which the user may have `asked` for.

    Success is a return of at least `success_return`, or without one whatever `info` says. With
    `paid_ending`, so is a termination with a positive reward. Masks are used if `masked`, and
    where that is None, none were expected.
    """

    limit: float = math.inf
    asked: bool = False
    success_return: float | None = None
    within: bool = False  # Whether the limit is also the environment's own TimeLimit.
    paid_ending: bool = False
    masked: bool | None = None
    reset_options: str = ""


def reports_success(info: Mapping[str, Any]) -> bool:
    return any(info.get(key) for key in SUCCESS_KEYS)


def finite_reward(reward: Any) -> float:
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        value = math.nan
    if not abs(value) < 3e38:
        raise InputError(
            f"The environment gave the reward {reward!r}. It must be one number, finite in float32."
        )
    return value


class GymnasiumSimulator(Simulator):
    """Plays `envs`, each of which it seeds once. It closes them at the end if they are `owned`.

    One that is given the `recipe` of its environments follows how the first of them changes.
    """

    recipe: Any = None
    pilots: Sequence[Rule] = ()

    def __init__(
        self, envs: Sequence[Any], codec: Codec, rules: Rules, seed: int, owned: bool
    ) -> None:
        self._envs, self._codec, self._rules, self._seed = envs, codec, rules, seed
        self._owned, self._masked, self._met_masks = owned, bool(rules.masked), False
        self._notes: dict[str, None] = {}
        self._raw_returns: list[float] = []
        actors = getattr(envs[0], "num_envs", len(envs))
        self.opening, self._to_record = (
            observing.Opening(seed),
            actors * (_OPENING_STEPS // actors + 4),
        )
        if observer := observing.current():
            observer.openings[seed] = self.opening

    def piloted_by(self, policy: Held | None, actors: int) -> Self:
        """It then asks a rule for each actor's action, and ignores those that it is given."""
        if policy:
            self.pilots = [Rule(policy.value(), self._codec.action_space) for _ in range(actors)]
        return self

    def _record(self, actions: list[int], *answers: Any) -> None:
        self._to_record -= len(actions)
        self.opening.actions += actions
        for answer in answers:
            self.opening.digest = zlib.crc32(np.asarray(answer).tobytes(), self.opening.digest)

    @abc.abstractmethod
    def _first_observations(self, seeds: list[int]) -> np.ndarray: ...

    def start(self) -> np.ndarray:
        seed_global_random(self._seed, "playing")
        # 31 bits, since some environments pass a seed on to generators that take no more.
        seeds = (host_stream(self._seed, "episodes").generate_state(len(self._envs)) >> 1).tolist()
        for env, seed in zip(self._envs, seeds, strict=True):
            bare = env.env if isinstance(env, Filmed) else env  # A camera must change no draw.
            for position, layer in enumerate(layers_of(bare)):
                self._seed_beside_reset(layer, host_stream(seed, "layers", position))
            record_raw_returns(env)
        observations = self._first_observations(seeds)
        self.original = self.recipe and Original(self._envs[0])
        return observations

    def _seed_beside_reset(self, layer: Any, stream: np.random.SeedSequence) -> None:
        """Seeds what `reset(seed=...)` leaves alone, or would if it forgot to call its base's."""
        for name, value in vars(layer).items():
            if is_unseeded(value) and name != "_np_random":
                value.bit_generator.state = type(value.bit_generator)(stream.spawn(1)[0]).state
        for_itself, for_actions, for_observations = (stream.generate_state(3) >> 1).tolist()
        if isinstance(layer, gymnasium.Env) and not isinstance(layer, gymnasium.Wrapper):
            layer.np_random = np.random.default_rng(for_itself)
        for name, seed in (("action_space", for_actions), ("observation_space", for_observations)):
            with contextlib.suppress(AttributeError):
                getattr(layer, name).seed(seed)

    def _read_mask(self, obs: Any, info: Any, over: bool = False) -> np.ndarray | None:
        """The actions that are allowed at `obs`, which without a mask are all. None if unmasked."""
        mask = masks.mask_in(obs, info, self._codec.offered)
        self._met_masks |= mask is not None
        if self._met_masks and self._rules.masked is None:
            raise InputError(
                "The environment gave an action mask, of which its code showed no sign. Set "
                "env.action_mask=true to use its masks, or false to ignore them."
            )
        if not self._masked:
            return None
        if mask is None:
            return np.ones(self._codec.task.mask_shape, bool)
        return masks.allowed_by(mask, self._codec.offered, over)

    def _notes_on_masks(self) -> list[str]:
        if self._masked:
            absent = "Action masks were expected, but none came, so every action was allowed."
            return [masking.USED if self._met_masks else absent]
        return [masking.IGNORED] * self._met_masks

    def _note_cut(self) -> None:
        limit = self._rules.limit
        self._note(
            f"env.max_episode_steps={limit} cut episodes short."
            if self._rules.asked
            else f"The environment declares no time limit, and episodes that had not ended after "
            f"{limit:,} steps were cut there. Set env.max_episode_steps to choose another limit."
        )

    def _note(self, sentence: str) -> None:
        self._notes[sentence] = None

    def _read_statistics(self, episode: Any) -> None:
        """`RecordEpisodeStatistics` reports the return beneath any wrappers that change rewards."""
        if isinstance(episode, Mapping) and "r" in episode:
            self._raw_returns.append(float(np.sum(episode["r"])))

    def drain(self) -> dict[str, tuple[float, int]]:
        returns, self._raw_returns = self._raw_returns, []
        return {"raw_return": (sum(returns), len(returns))} if returns else {}

    def notes(self) -> list[str]:
        return [*self._notes, *self._notes_on_masks()]

    def normalisers(self) -> Normalisers:
        return read_normalisers(self._envs[0])

    def freeze(self, normalisers: Normalisers) -> None:
        for env in self._envs:
            freeze_normalisers(env, normalisers)

    def close(self) -> None:
        for env in self._envs if self._owned else ():
            env.close()
