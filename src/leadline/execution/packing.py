"""A job as bytes, and doing it so that the user's code is as it was in the study's process."""

import contextlib
import dataclasses
import os
import pickle
import platform
from collections.abc import Callable, Sequence

from leadline.engines.dispatch import work
from leadline.engines.job import Done, Run
from leadline.identity import imports, shipping

Watch = Callable[[float], bool]

_paused: dict[tuple[str, str], imports.RunModules] = {}  # Under each run's scope and identity.


def pack(runs: Sequence[Run], seconds: float) -> bytes:
    setup = runs[0].setup
    with imports.turn:
        job = shipping.dumps((runs, seconds), setup.imports.scope)
    own = setup.imports if setup.config.own else None
    return pickle.dumps((own, _process(), runs[0].id, job))


def work_packed(packed: bytes, watch: Watch = lambda _: False) -> Done:
    own, sender, run_id, job = pickle.loads(packed)
    if own is None or sender == _process():
        runs, seconds = pickle.loads(job)
        return work_here(runs, seconds, watch, copied=True)
    kept = _paused.pop((own.scope, run_id), imports.RunModules())
    with own.apart(kept) as marks:
        try:
            runs, seconds = pickle.loads(job)
            done = work(runs, seconds, watch)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"{error} on the worker {platform.node()}. A module that is imported inside a "
                "function is read from the worker's disk: install it there, or import it at the "
                "top of your file so that it travels."
            ) from error
    # Only a simulator lives on between jobs.
    if runs[0].setup.has_simulator and done.updates[0].outcome is None:
        _paused[own.scope, run_id] = kept
    return dataclasses.replace(done, imports=dict(marks))


def work_here(runs: Sequence[Run], seconds: float, watch: Watch, copied: bool = False) -> Done:
    """In the study's own process, whose modules are left as they are."""
    setup = runs[0].setup
    if not setup.config.own or setup.releases_lock:
        return work(runs, seconds, watch)
    if not (setup.has_simulator or copied):
        # The classes themselves would find what was compiled before their globals changed.
        with contextlib.suppress(TypeError, pickle.PicklingError):
            runs = pickle.loads(shipping.dumps(runs, setup.imports.scope))
    return dataclasses.replace(work(runs, seconds, watch), imports=imports.loaded_marks())


def _process() -> tuple[str, int]:
    return platform.node(), os.getpid()
