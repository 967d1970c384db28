"""A Gymnasium environment as a task: its settings, and a new simulator for each run."""

import contextlib
import dataclasses
import math
import pickle
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from pydantic import AfterValidator, Field, FiniteFloat, PlainValidator

from leadline.core.environment import HostEnvironment, Normalisers, Simulator
from leadline.core.global_random import OwnGlobalRandom, seed_global_random
from leadline.core.settings import internal, setting
from leadline.core.task import Task
from leadline.envs.adapting import Held, parse_options
from leadline.envs.gymnasium import following, masks, snapshots
from leadline.envs.gymnasium.copies import Copies
from leadline.envs.gymnasium.filming import Camera, filmed
from leadline.envs.gymnasium.guard import Guard
from leadline.envs.gymnasium.identity import identify
from leadline.envs.gymnasium.layers import autoreset_mode, layers_of, mentioned, time_limits
from leadline.envs.gymnasium.recipes import Instance, Recipe, Registered, maker_of
from leadline.envs.gymnasium.simulator import SUCCESS_KEYS, GymnasiumSimulator, Rules
from leadline.envs.gymnasium.spaces import Codec
from leadline.envs.gymnasium.vector import Vector
from leadline.envs.gymnasium.wrappers import Wrapper, parse_wrappers
from leadline.errors import InputError
from leadline.identity.known import Known
from leadline.identity.observing import Opening
from leadline.identity.sparing import sparing_files

# For an environment that declares no limit. Atari's games end themselves within 27,000 steps.
FALLBACK_LIMIT = 100_000


# A whole number becomes an int, since a constructor may use it as a length.
_Level = Annotated[FiniteFloat, Field(ge=0), AfterValidator(lambda x: x if x % 1 else int(x))]


class GymnasiumEnvironment(HostEnvironment):
    """Any Gymnasium environment.

    `source` is an ID, `module:ID`, a function that makes one, or an instance. A given `codec` is
    that of a trained agent, whose order of keys the observations then keep.
    """

    hardness_setting: ClassVar[str] = "hardness"

    max_episode_steps: int = setting(
        0, "Truncates episodes. 0 keeps the environment's limit, or 100,000 if it has none.", ge=0
    )
    options: str = setting("", "Keyword arguments for gymnasium.make, as a JSON object.")
    reset_options: str = setting("", "The options of every reset, as a JSON object.")
    wrappers: Annotated[tuple[Wrapper, ...], PlainValidator(parse_wrappers)] = setting(
        (),
        "Wrappers to apply, innermost first: module:Class, or a name from gymnasium.wrappers.",
        static=True,
    )
    success_return: FiniteFloat | None = setting(
        None, "The return that counts as success. Unset, info's is_success or success decides."
    )
    hardness: _Level | None = setting(
        None, "The n of the scaling law. It is passed to gymnasium.make, or labels an instance."
    )
    hardness_option: str = setting(
        "size", "The environment's keyword argument that is its hardness."
    )
    name: str = setting("", "Names an instance, which is then known by this and its code alone.")
    action_mask: bool | None = setting(
        None,
        "Whether to use action masks. Unset, any that it gives are.",
    )
    source: Any = internal(static=True)
    title: str = internal(static=True)
    known: Known = internal(static=True)
    lineage: tuple[str, ...] = internal(static=True)  # The innermost layer's class and its bases.
    codec: Codec = internal(static=True)
    rules: Rules = internal(static=True)
    # The recipe's snapshot, or if there can be none, the recipe itself.
    _recipe: Held = internal(static=True)
    policy: Held | None = internal(static=True)  # Makes a policy that plays in the agent's place.
    actors: int | None = internal(static=True)
    in_lockstep: bool = internal(static=True)
    has_success: bool = internal(static=True)
    has_masks: bool = internal(static=True)
    notes: tuple[str, ...] = internal(static=True)

    def __post_init__(self) -> None:
        with sparing_files():
            self._inspect()
        # The user's objects must not travel with each slice of a run.
        self.source = self.source if isinstance(self.source, str) else self.title
        self.wrappers = tuple(map(Wrapper, self.wrappers))

    def _inspect(self) -> None:
        """Learns all about the environment from a copy that is never stepped."""
        self.notes = ()
        with OwnGlobalRandom(), contextlib.ExitStack() as stack:
            seed_global_random(0, "building")
            with self._as_bad_input(), contextlib.ExitStack() as making:
                recipe = self._read_recipe()
                kept, copy = self._keep(recipe, making)
                env = copy.make()
            if self._owns(copy, env, isinstance(kept, bytes)):
                stack.callback(env.close)
            layers = list(layers_of(env, stack))
            codec, spec = Codec.of(env), env.unwrapped.spec
            self.codec = codec if self.codec is None else codec.in_the_order_of(self.codec)
            self.title = self.name or (spec.id if spec else type(layers[-1]).__name__)
            self.lineage = tuple(f"{c.__module__}:{c.__name__}" for c in type(layers[-1]).__mro__)
            vector = isinstance(env, VectorEnv)
            self.actors = env.num_envs if vector else 1 if recipe.is_instance else None
            several = vector and env.num_envs > 1
            self.in_lockstep = not several or autoreset_mode(env) is not AutoresetMode.NEXT_STEP
            limit = self.max_episode_steps or (math.inf if time_limits(layers) else FALLBACK_LIMIT)
            asked, within = bool(self.max_episode_steps), isinstance(recipe.maker, Registered)
            paid_ending = codec.is_minigrid and self.success_return is None
            built = Known.of(layers, snapshots.reduce, named=True)
            built = built if built.texts else Known.of([*map(type, layers)], named=True)
            keys = mentioned((*SUCCESS_KEYS, *masks.KEYS), layers, built)
            reports = not keys.isdisjoint(SUCCESS_KEYS)
            self.has_success = paid_ending or self.success_return is not None or reports
            option = None if self.hardness is None else self.hardness_option
            texts = built.texts | {x.spec.id for x in layers if vars(x).get("spec")}
            self.known = identify(recipe, layers, texts, option, named=bool(self.name))
            by_method = any(hasattr(layer, masks.METHOD) for layer in layers)
            self.has_masks = codec.observes_masks or by_method or masks.KEY in keys
            # Code uses the other keys for many things, so only a reset of the copy can tell.
            if not self.has_masks and isinstance(kept, bytes) and keys & {*masks.KEYS}:
                self.has_masks = self._resets_with_a_mask(layers)
            masked = (self.has_masks or None) if self.action_mask is None else self.action_mask
            # What is recorded is whether masks are used, so that other runs keep their identity.
            self.action_mask = bool(masked)
            self._check_settings(env, layers, by_method and self.action_mask)
            ends = limit, asked, self.success_return, asked and within, paid_ending
            self.rules = Rules(*ends, masked, self.reset_options)
        self._recipe = Held(self.known.checksum, kept)

    def _resets_with_a_mask(self, layers: list[Any]) -> bool:
        with contextlib.suppress(Exception):  # A run will meet the same fault, and report it.
            single = next(layer for layer in layers if isinstance(layer, gymnasium.Env))
            obs, info = Guard(single, self.reset_options, masked=False).reset(seed=0)
            return masks.mask_in(obs, info, self.codec.offered) is not None
        return False

    def _check_settings(self, env: Any, layers: list[Any], uses_method: bool) -> None:
        limits, is_vector = time_limits(layers), isinstance(env, VectorEnv)
        if limits and (limit := max(limits) if is_vector else min(limits)) < self.max_episode_steps:
            raise InputError(
                f"env.max_episode_steps={self.max_episode_steps}, but the environment cuts its "
                f"episodes at {limit}. Make it with a longer limit, or give its ID."
            )
        needs_guard = uses_method or parse_options(self.reset_options, "env.reset_options")
        if needs_guard and is_vector and not isinstance(env.unwrapped, SyncVectorEnv):
            raise InputError(
                "env.reset_options and action_masks() cannot reach the copies inside this vector. "
                "Give a SyncVectorEnv, or a function that makes one copy and agent.actors."
            )

    def _read_recipe(self) -> Recipe:
        maker, arguments = maker_of(self.source), parse_options(self.options)
        if isinstance(maker, Instance) and arguments:
            raise InputError("env.options applies to an ID. Give an instance its options yourself.")
        if self.hardness is not None and not isinstance(maker, Instance):
            if self.hardness_option in arguments:
                raise InputError(
                    f"env.hardness={self.hardness} and env.options both set "
                    f"{self.hardness_option!r}. Remove it from env.options."
                )
            arguments[self.hardness_option] = self.hardness
        if self.hardness is None and self.hardness_option != "size":
            raise InputError("env.hardness_option says where env.hardness goes. Set that too.")
        if self.max_episode_steps and "max_episode_steps" in arguments:
            raise InputError("env.options also sets max_episode_steps. Remove it from there.")
        if self.max_episode_steps and isinstance(maker, Registered):
            arguments["max_episode_steps"] = self.max_episode_steps
        carried = following.carried_over(maker.env) if isinstance(maker, Instance) else ()
        return Recipe(maker, arguments, (*carried, *(x.load() for x in self.wrappers)))

    def _keep(self, recipe: Recipe, making: contextlib.ExitStack) -> tuple[bytes | Recipe, Recipe]:
        """What runs are made from, and a recipe from it."""
        try:
            saved = snapshots.snapshot((recipe, []))
            making.enter_context(snapshots.apart())
            layers = layers_of(recipe.maker.env) if isinstance(recipe.maker, Instance) else ()
            self.notes = tuple(
                f"Copies of {type(layer).__name__} are made by its constructor, so they lack any "
                "later change inside its native code. To keep one, give a function."
                for layer in layers
                if isinstance(layer, EzPickle)
            )
            return saved, pickle.loads(saved)[0]
        except Exception as error:  # Pickling runs the user's code too.
            making.close()
            shared = "this one instance, each from where the last left it"
            self.notes = (
                f"The environment cannot be copied ({error}), so seeds play one at a time, without "
                f"checkpoints, and share {shared if recipe.is_instance else 'its modules'}. Give a "
                "function that opens whatever the environment needs, and then makes it.",
            )
            return recipe, recipe

    @contextlib.contextmanager
    def _as_bad_input(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # It is anyone's code, and may fail in any way.
            given = [f"these env.{name}" for name in ("options", "wrappers") if getattr(self, name)]
            if self.hardness is not None:
                option = f"env.hardness_option={self.hardness_option!r}"
                given.append(f"env.hardness={self.hardness} as {option}")
            name = getattr(self.source, "__qualname__", self.source)
            using = f" with {' and '.join(given)}" if given else ""
            reason = "it called sys.exit" if isinstance(error, SystemExit) else error
            raise InputError(f"Gymnasium cannot make {name!r}{using}: {reason}") from error

    @staticmethod
    def _owns(recipe: Recipe, env: Any, copied: bool) -> bool:
        """An instance stays open. So does its copy, whose `close` might delete what both use."""
        return not recipe.is_instance or (copied and isinstance(env.unwrapped, AsyncVectorEnv))

    @property
    def task(self) -> Task:
        return dataclasses.replace(self.codec.task, masked=bool(self.action_mask))

    @property
    def checksum(self) -> str:
        return self.known.checksum

    @property
    def arguments(self) -> list[dict[str, Any]]:
        """Those given as JSON, any of which may name a file or a folder."""
        of_wrappers = ("".join(name.partition("{")[1:]) for name in self.wrappers)
        return [parse_options(text) for text in (self.options, self.reset_options, *of_wrappers)]

    @property
    def portable(self) -> bool:
        return isinstance(self._recipe.value, bytes)

    @property
    def fallback_limit(self) -> int | None:
        return FALLBACK_LIMIT if self.rules.limit < math.inf and not self.rules.asked else None

    @contextlib.contextmanager
    def open_apart(self, seed: int, training: Any = None) -> Iterator[Simulator]:
        """Even the user's modules that it imports on its way are its own."""
        saved = None
        # An instance may since have opened a log, and then only what it has changed is copied.
        for as_it_is in (True, False) if training and training.original else ():
            with contextlib.suppress(Exception):  # Pickling runs the user's code too.
                recipe = training.recipe if as_it_is else pickle.loads(self._recipe.value)[0]
                saved = snapshots.snapshot((recipe, training.original.changes()))
                break
        modules = snapshots.apart() if self.known.is_users else contextlib.nullcontext()
        with sparing_files(), modules, OwnGlobalRandom():
            simulator = self.open(seed, self.actors or 1, saved=saved)
            try:
                with contextlib.closing(simulator):
                    yield simulator
            finally:
                vars(simulator).clear()  # This closes any file that it has left open.

    def replayed(self, opening: Opening, actors: int, normalisers: Normalisers) -> int | None:
        """The digest of a new copy's answers to a run's first actions. None if it fails."""

        def play() -> int:
            with contextlib.closing(self.open(opening.seed, actors)) as simulator:
                simulator.freeze(normalisers)
                simulator.start()
                for actions in np.reshape(opening.actions, (-1, actors)):
                    simulator.step(actions)
                return simulator.opening.digest

        failing = contextlib.suppress(Exception, SystemExit)  # It is anyone's code.
        with sparing_files(), failing, snapshots.apart(), OwnGlobalRandom():
            return play()
        return None

    def open(
        self, seed: int, actors: int, camera: Camera | None = None, saved: bytes | None = None
    ) -> GymnasiumSimulator:
        """`saved` is the snapshot of a recipe in use, with what has changed in its environment."""
        seed_global_random(seed, "building")
        kept = self._recipe.value
        with snapshots.registering_again():
            recipe, changes = pickle.loads(saved or kept) if self.portable else (kept, [])
            envs = [
                filmed(recipe, camera, self.portable) if camera else recipe.make()
                for _ in range(1 if self.actors else actors)
            ]
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise InputError(
                f"The function returns the same {self.title} every time, but each of {actors} "
                "actors needs its own. Make a new one in each call."
            )
        following.apply(changes, envs[0])
        kind = Vector if isinstance(envs[0], VectorEnv) else Copies
        simulator = kind(
            envs, self.codec, self.rules, seed, self._owns(recipe, envs[0], self.portable)
        )
        simulator.recipe = recipe if self.known.is_users else None
        return simulator.piloted_by(self.policy, actors)
