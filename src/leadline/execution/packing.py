"""A job as bytes, and doing it with the user's code as it was sent, observing what that uses."""

import contextlib
import dataclasses
import json
import os
import pickle
import platform
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType

import cloudpickle

from leadline.engines.dispatch import work
from leadline.engines.job import Done, Run, Setup
from leadline.execution.devices import usual_numerics
from leadline.identity import modules, observing
from leadline.identity.checksums import digest
from leadline.identity.shipping import Parcel

Watch = Callable[[float], bool]
_REPORT_SECONDS = 0.5

# What belongs to each run whose simulator lives on between jobs, under its scope and identity.
_paused: dict[tuple[str, str], tuple[dict[str, ModuleType], observing.Observer]] = {}
# Of each scope, since a compiled program or a library may keep what an earlier run read.
_marks: dict[str, dict[str, str]] = {}


def pack(runs: Sequence[Run], seconds: float) -> bytes:
    setup = runs[0].setup
    with modules.turn:
        job = Parcel([dataclasses.replace(run, saved=None) for run in runs]).dumps(setup.used.scope)
    # On another machine, libraries may be elsewhere. The user's folders may well be shared.
    folders = list(filter(modules.is_user_file, (str(Path(x).absolute()) for x in sys.path)))
    sender = _process() if setup.config.user_code else None
    saved = [run.saved for run in runs]
    return pickle.dumps((sender, setup.used, folders, runs[0].id, job, saved, seconds))


def work_packed(packed: bytes, watch: Watch = lambda _: False) -> Done:
    sender, used, folders, run_id, job, saved, seconds = pickle.loads(packed)

    def load() -> list[Run]:
        return [
            dataclasses.replace(r, saved=x) for r, x in zip(pickle.loads(job), saved, strict=True)
        ]

    if sender in (None, _process()):
        return work_here(load(), seconds, watch)
    loaded, observer = _paused.pop((used.scope, run_id), ({}, observing.Observer()))
    sys.path += [folder for folder in folders if folder not in sys.path]
    with modules.apart(loaded):
        try:
            with observer.observing(used.named):
                done = work(runs := load(), seconds, watch)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"{error} on the worker {platform.node()}. A module that is imported inside a "
                "function is read from the worker's disk: install it there, or import it at the "
                "top of your file so that it travels."
            ) from error
        marks = _marks[used.scope] = _marks.get(used.scope, {}) | observer.marks()
    setup = runs[0].setup
    if setup.has_simulator and done.updates[0].outcome is None:
        _paused[used.scope, run_id] = loaded, observer
    if (opening := observer.openings.get(runs[0].training_seed)) and (name := opening_name(setup)):
        marks = marks | {name: json.dumps(vars(opening), separators=(",", ":"))}
    return dataclasses.replace(done, marks=marks)


def work_here(runs: Sequence[Run], seconds: float, watch: Watch) -> Done:
    """In the study's own process, whose modules are left as they are."""
    setup, observer = runs[0].setup, observing.Observer()
    if not setup.config.user_code:
        return work(runs, seconds, watch)
    if not setup.has_simulator:
        # The classes themselves would find what was compiled before their globals changed.
        runs = pickle.loads(Parcel(runs).dumps(setup.used.scope))
    with observer.observing(setup.used.named):
        done = work(runs, seconds, watch)
    return dataclasses.replace(done, marks=observer.marks() | observing.loaded_marks())


def opening_name(setup: Setup) -> str:
    """The same for all runs whose simulators should answer alike. Empty if they are not checked."""
    config, parent = setup.config, setup.parent
    if "env" not in config.user_code or config.settings.get("env.name") or not setup.has_simulator:
        return ""
    facts = config.env_settings_json, str(setup.agent.actors), parent.checksum if parent else ""
    piloted = [config.agent_checksum] if getattr(setup.env, "policy", None) else []
    return observing.OPENING + digest(*facts, *piloted)[:12]


def _process() -> tuple[str, int]:
    return platform.node(), os.getpid()


@usual_numerics()
def answer(job: bytes, pipe: Connection) -> bytes:
    """In a worker process: what `work_packed` returned or raised, pickled."""
    next_report = 0.0

    def report(progress: float) -> bool:
        nonlocal next_report
        if time.monotonic() > next_report:
            next_report = time.monotonic() + _REPORT_SECONDS
            pipe.send(float(progress))
        return pipe.poll()

    try:
        return cloudpickle.dumps(work_packed(job, report))
    except Exception as error:  # It may be the user's code, and fail in any way.
        error.add_note(where := f"In the worker:\n{traceback.format_exc()}")
        with contextlib.suppress(Exception):
            cloudpickle.loads(raised := cloudpickle.dumps(error))
            return raised
        plain = RuntimeError(f"{type(error).__name__}: {error}")
        plain.add_note(where)
        return cloudpickle.dumps(plain)
