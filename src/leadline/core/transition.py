"""One step of experience."""

from typing import Any, NamedTuple

from jaxtyping import Array


class Transition(NamedTuple):
    """`truncated` says that the episode was cut off, as by a time limit.

    Only `terminated` stops a bootstrap. `extras` is any tree that an agent stores beside the
    transition. `next_allowed` is the action mask at `next_obs`, or None if the task has no masks.
    An agent that corrects its returns marks each action that was not its best as `off_policy`.
    """

    obs: Array
    action: Array
    reward: Array
    next_obs: Array
    terminated: Array
    truncated: Array
    extras: Any = None
    next_allowed: Array | None = None
    off_policy: Array | None = None

    @property
    def ended(self) -> Array:
        """Whether the next transition belongs to another episode."""
        return self.terminated | self.truncated
