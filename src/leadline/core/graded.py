"""What an environment offers if runs on it can be graded by more than their discovery."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

from jaxtyping import Array, Int

# The step metric that marks leaving the optimal path, which an episode can do only once.
WRONG_TURN = "wrong_turn"


class Path(NamedTuple):
    """A policy is optimal if it takes each of these actions at its one-hot observation."""

    observations: Int[Array, " step"]
    actions: Int[Array, " step"]


class BsuiteRule(NamedTuple):
    """Solved: under `bad_share` of episodes took a wrong turn, at `earliest <= episode < late`."""

    bad_share: float
    earliest: int
    late: int


@runtime_checkable
class Graded(Protocol):
    """An environment with one optimal path and episodes of one length. Agents see none of this."""

    def optimal_path(self, layout: Any) -> Path: ...

    def bsuite_rule(self) -> BsuiteRule: ...
