"""Keeping compiled programs on disk by what they were made from, so that none is traced again.

JAX's own cache is keyed by the trace, which is most of a warm start. This one is only for programs
made of Leadline's own classes, in a worker, where nobody has changed those.
"""

import contextlib
import hashlib
import io
import os
import pickle
import re
import sys
import types
from pathlib import Path
from typing import Any

import jax
from jax.experimental import serialize_executable

from leadline.identity.checksums import stamp
from leadline.native import ffi

_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "numpy", "llvmlite")
_sources: list[tuple[str, tuple[int, ...]]] = []


def enable() -> None:
    """Call it as the sources are imported, since they may be edited while this process lives."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    _sources[:] = [(str(path), stamp(path)) for path in paths]


class _OfOurCode(pickle.Pickler):
    def persistent_id(self, obj: Any) -> None:
        kinds = type, types.FunctionType, types.BuiltinFunctionType
        owner = obj if isinstance(obj, kinds) else type(obj)
        if str(owner.__module__).partition(".")[0] not in ("leadline", "builtins", *_LIBRARIES):
            raise pickle.PicklingError


def place_of(*made_from: Any) -> Path | None:
    """Where such a program is kept, if it can be."""
    options: Any = jax.config.values
    folder = options["jax_enable_compilation_cache"] and options["jax_compilation_cache_dir"]
    if not (_sources and folder):
        return None
    versions = [getattr(sys.modules.get(name), "__version__", "") for name in _LIBRARIES]
    setting = _sources, versions, repr(options), os.environ.get("XLA_FLAGS"), ffi.cpu_features()
    pickler = _OfOurCode(key := io.BytesIO())
    pickler.fast = True  # Equal objects then give equal bytes, whichever are shared.
    try:
        pickler.dump((setting, made_from))
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return None
    return Path(folder, "programs", hashlib.sha256(key.getvalue()).hexdigest())


def stands_alone(lowered: Any) -> bool:
    """Whether it calls no library that only lowering would set up, as LAPACK is."""
    targets = re.findall(r'custom_call @"?([\w.]+)', lowered.as_text())
    return all(target.startswith(("leadline_", "mhlo.")) for target in targets)


def save(place: Path, program: Any, serialised: bytes, output: Any) -> None:
    """`serialised` is its executable, which XLA cannot give again once it has been loaded."""

    class Pickler(serialize_executable._JaxPjrtPickler):
        def persistent_id(self, obj: Any) -> Any:
            own = obj is program.runtime_executable()
            return ("exec", serialised) if own else super().persistent_id(obj)

    handlers = {
        name: code for name, code in ffi.machine_code.items() if name.encode() in serialised
    }
    arguments, structure = jax.tree.flatten(program.args_info)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), output)
    with contextlib.suppress(OSError, pickle.PicklingError, AttributeError):
        unloaded = program._executable._unloaded_executable
        Pickler(executable := io.BytesIO()).dump((unloaded, arguments, False))
        entry = pickle.dumps((handlers, shapes, executable.getvalue(), structure))
        place.parent.mkdir(parents=True, exist_ok=True)
        (partial := place.with_suffix(f".{os.getpid()}")).write_bytes(_digest(entry) + entry)
        partial.replace(place)


def load(place: Path, device: Any) -> tuple[Any, Any] | None:
    """The program and the shapes of its output, if they are there and whole."""
    try:
        content = place.read_bytes()
    except OSError:
        return None
    if not content.startswith(_digest(entry := content[32:])):
        return None
    handlers, shapes, *program = pickle.loads(entry)
    for name, code in handlers.items():
        ffi.load(name, code)
    program.append(jax.tree.structure(shapes))  # Equinox's would not survive pickling itself.
    where = {"backend": device.client, "execution_devices": [device]}
    return serialize_executable.deserialize_and_load(*program, **where), shapes


def _digest(entry: bytes) -> bytes:
    return hashlib.sha256(entry).digest()
