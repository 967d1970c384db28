"""Whether a run uses its environment's action masks, for either kind of environment."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from leadline.core.environment import Environment, Problem
from leadline.core.settings import Setting, settings_of
from leadline.core.task import Task

SETTING = "env.action_mask"
USED = "The environment's action masks were used. env.action_mask=false ignores them."
IGNORED = "The environment gives action masks, but they were ignored."


def take_setting(
    settings: Mapping[str, Any], env: type, default: bool = True
) -> tuple[dict[str, Any], bool]:
    """The settings that belong to classes, and whether a JAX environment's masks are wanted.

    Those have no field for it, since a user's subclass may well have a method of that name.
    """
    rest = dict(settings)
    if "action_mask" in settings_of(env) or not issubclass(env, Environment):
        return rest, default
    return rest, Setting("action_mask", bool, True).parse(rest.pop(SETTING, default), "env")


def task_for(env: Problem, wanted: bool) -> Task:
    """What the agent is told."""
    if not isinstance(env, Environment):
        return env.task
    return dataclasses.replace(env.task, masked=wanted and env.has_masks)


def recorded(task: Task) -> dict[str, bool]:
    """Only a masked run records the setting, so that all others keep their identity."""
    return {SETTING: True} if task.masked else {}


def notes(env: Problem, task: Task) -> list[str]:
    """A simulator itself says what became of the masks that it met."""
    if isinstance(env, Environment) and (task.masked or env.has_masks):
        return [USED if task.masked else IGNORED]
    return []
