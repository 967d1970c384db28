"""JAX's threads do not survive a fork, so compiled code hangs in the child."""

import os

from jax._src import xla_bridge

from leadline.errors import InputError

_after_jax_started = False


def _note_fork() -> None:
    global _after_jax_started
    _after_jax_started = xla_bridge.backends_are_initialized()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_note_fork)


def check_not_forked(what: str) -> None:
    if _after_jax_started:
        raise InputError(
            f"{what} cannot run in a process that was forked after JAX had started. Start workers "
            'with multiprocessing.get_context("spawn"), or do it in the parent.'
        )
