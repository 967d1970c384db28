"""Which modules are the user's, and giving a run its own set of them."""

import builtins
import contextlib
import functools
import importlib
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from importlib import metadata
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from leadline.identity.checksums import stamp

_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
# Workers have these already, even where they are installed as editable.
_FRAMEWORKS = ("leadline", "gymnasium", "gymnax", "equinox", "jax", "optax")

# A process has one `sys.modules`, so its threads take turns with the user's code.
turn = threading.RLock()
_is_apart = ContextVar("is_apart", default=False)
# Each import of a module, as its spec, with its file's stamp when it was first met.
_first_met: dict[int, tuple[object, tuple[int, ...]]] = {}


@functools.cache
def is_user_file(file: str, module: str = "") -> bool:
    """Whether it lies outside Python and the installed packages, as an editable install does."""
    path = Path(file)
    in_a_site = {"site-packages", "dist-packages"}.intersection(path.parts)
    if in_a_site or any(map(path.is_relative_to, _INSTALLED)):
        return False
    folders = path.parents[: module.count(".") + 2]
    is_framework = module.partition(".")[0] in _FRAMEWORKS
    return not (is_framework or any(file in _installed_in(folder) for folder in folders))


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The files that `pip install --target` put there."""
    found = (x for x in metadata.distributions(path=[str(folder)]) if x.read_text("RECORD"))
    return {str(file.locate()) for distribution in found for file in distribution.files or ()}


def is_user_code(namespace: dict[str, Any]) -> bool:
    """Whether the module with these globals is the user's Python. So is code that has no file."""
    name, file = str(namespace.get("__name__")), namespace.get("__file__")
    if isinstance(file, str):
        return name == "__main__" or (file.endswith(".py") and is_user_file(file, name))
    if folders := list(namespace.get("__path__") or ()):
        return is_user_file(folders[0], name)
    return name == "__main__" or globals_of(name) is not namespace


def globals_of(module: str) -> dict[str, Any]:
    found = sys.modules.get(module)
    # Asking a lazily loaded module for anything would load it, and cffi's have no globals.
    return object.__getattribute__(found, "__dict__") if issubclass(type(found), ModuleType) else {}


def user_modules() -> dict[str, ModuleType]:
    """Those that can be imported again, which a script cannot. Each follows what it imports."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if (namespace := globals_of(name)).get("__spec__")
        if namespace.get("__name__") == name != "__main__" and is_user_code(namespace)
    }


def was_edited(module: ModuleType) -> bool:
    """Whether its file has changed since this was first asked."""
    now = stamp(vars(module).get("__file__") or "")
    return _first_met.setdefault(id(module.__spec__), (module.__spec__, now))[1] != now


@contextlib.contextmanager
def apart(loaded: dict[str, ModuleType] | None = None) -> Iterator[None]:
    """Puts `loaded` in place of the user's modules. It gains those that arrive or are imported."""
    loaded = {} if loaded is None else loaded
    with turn:
        hidden = {name: sys.modules.pop(name) for name in user_modules()}
        sys.modules.update(loaded)
        importlib.invalidate_caches()
        outside = _is_apart.set(True)
        try:
            yield
        finally:
            _is_apart.reset(outside)
            loaded |= {name: sys.modules.pop(name) for name in user_modules()}
            sys.modules.update(hidden)


def new_copy(name: str, file: str | None, folders: list[str], run: bool) -> ModuleType:
    """An empty module, unless its file is to `run`. Where modules are apart, imports find it."""
    file = find_file(name) or file if run and not Path(file or "").is_file() else file
    spec = spec_from_file_location(name, file, submodule_search_locations=folders or None)
    module = module_from_spec(spec) if file and spec else ModuleType(name)
    vars(module)["__builtins__"] = vars(builtins)  # Native code that imports looks for it there.
    if run:
        install(module)
        exec(compile(Path(str(file)).read_bytes(), str(file), "exec"), vars(module))
    return module


def install(module: ModuleType, replace: bool = True) -> None:
    if _is_apart.get() and (replace or module.__name__ not in sys.modules):
        sys.modules[module.__name__] = module


@functools.cache
def library_version(package: str) -> str:
    """Leadline has `BEHAVIOUR` instead."""
    if package == "leadline" or package in sys.stdlib_module_names:
        return ""
    with contextlib.suppress(metadata.PackageNotFoundError, ValueError):
        return metadata.version(package)
    owners = sorted(metadata.packages_distributions().get(package, ()))
    return " ".join(map(metadata.version, owners))


def find_file(module: str) -> str:
    """The file that importing a module would run, if any. Not even its package is imported."""
    parts, origin = module.split("."), None
    folders: list[str] | None = None
    for end in range(1, len(parts) + 1):
        name = ".".join(parts[:end])
        try:
            specs = (finder.find_spec(name, folders) for finder in sys.meta_path)
            spec = next(filter(None, specs), None)
        except KeyError:  # A folder with no `__init__.py` looks up its parent, once imported.
            folders, origin = [str(Path(folder, parts[end - 1])) for folder in folders or ()], None
            continue
        if spec is None:
            return ""
        folders, origin = list(spec.submodule_search_locations or ()), spec.origin
    return origin or ""
