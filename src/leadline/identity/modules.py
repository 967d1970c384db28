"""Which modules are the user's own, where they are, and which version of each is loaded."""

import functools
import sys
import sysconfig
from collections.abc import Mapping
from contextvars import ContextVar
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from leadline.identity.checksums import file_checksum

_STANDARD = Path(sysconfig.get_path("stdlib"))
_INSTALLED = [_STANDARD, *(Path(sysconfig.get_path(name)) for name in ("purelib", "platlib"))]
# Workers have these already, even where they are installed as editable.
_FRAMEWORKS = ("leadline", "gymnasium", "gymnax", "equinox", "jax", "optax")

# A file's checksum, for each import of it. Holding that import's spec keeps its `id` from reuse.
_loaded: dict[tuple[str, int], tuple[object, str]] = {}
# Whoever sets this is told of the copy that each of the user's modules arrives as, in a pickle.
arrived: ContextVar[dict[str, ModuleType]] = ContextVar("arrived")


@functools.cache
def is_own_file(file: str, module: str) -> bool:
    """Whether it lies outside Python and the installed packages, as an editable install does."""
    path = Path(file)
    in_a_site = {"site-packages", "dist-packages"}.intersection(path.parts)
    installed = in_a_site or any(map(path.is_relative_to, _INSTALLED))
    if installed or module.partition(".")[0] in _FRAMEWORKS:
        return False
    return not any(
        file in _installed_in(folder) for folder in path.parents[: module.count(".") + 2]
    )


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The files that `pip install --target` put there."""
    found = map(metadata.Distribution.at, folder.glob("*.dist-info"))
    return {str(file.locate()) for distribution in found for file in distribution.files or ()}


def is_own(namespace: Mapping[str, Any]) -> bool:
    """Whether the module with these globals is the user's Python. So is code that has no file."""
    name, file = str(namespace.get("__name__")), namespace.get("__file__")
    if isinstance(file, str):
        return name == "__main__" or (file.endswith(".py") and is_own_file(file, name))
    if folders := list(namespace.get("__path__") or ()):
        return is_own_file(folders[0], name)
    return name == "__main__" or globals_of(name) is not namespace


def globals_of(module: str) -> dict[str, Any]:
    found = sys.modules.get(module)
    # Asking a lazily loaded module for anything, even `vars`, would load it.
    return object.__getattribute__(found, "__dict__") if is_module(found) else {}


def public_globals(namespace: dict[str, Any]) -> dict[str, Any]:
    """All but what the import system keeps there."""
    return {k: v for k, v in namespace.items() if not k.startswith("__") or k == "__getattr__"}


def is_module(value: Any) -> bool:
    """A cffi library passes `isinstance`, but has no globals."""
    return issubclass(type(value), ModuleType)


def own_modules() -> dict[str, ModuleType]:
    """Those that are loaded and can be imported again, which the running script cannot."""
    loaded = ((name, module, globals_of(name)) for name, module in list(sys.modules.items()))
    return {
        name: module
        for name, module, namespace in loaded
        if namespace.get("__spec__") and namespace.get("__name__") == name != "__main__"
        if is_own(namespace)
    }


def loaded_checksum(namespace: Mapping[str, Any]) -> str:
    """Of a module's file when it was first asked for, until the module is loaded again."""
    file, spec = namespace.get("__file__"), namespace.get("__spec__")
    if not isinstance(file, str):
        return ""
    if (file, id(spec)) not in _loaded:
        _loaded[file, id(spec)] = spec, file_checksum(file)
    return _loaded[file, id(spec)][1]


def remember_loaded() -> None:
    for module in own_modules().values():
        loaded_checksum(vars(module))


def was_edited(namespace: Mapping[str, Any]) -> bool:
    return loaded_checksum(namespace) != file_checksum(namespace.get("__file__") or "")


def library_version(module: str) -> str:
    """The distribution that installed a module, and its file. Leadline has `BEHAVIOUR` instead."""
    package = module.partition(".")[0]
    if package == "leadline" or package in sys.stdlib_module_names:
        return ""
    return f"{_distributions(package)} {loaded_checksum(globals_of(module))}"


@functools.cache
def _distributions(package: str) -> str:
    try:
        return metadata.version(package)
    except (metadata.PackageNotFoundError, ValueError):
        return " ".join(f"{n}=={metadata.version(n)}" for n in sorted(_owners().get(package, ())))


_owners = functools.cache(metadata.packages_distributions)  # It reads every list of files.


def find_file(module: str) -> str | None:
    """The file that importing a module would run. Nothing is imported, not even its package."""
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
            return None
        folders, origin = list(spec.submodule_search_locations or ()), spec.origin
    return origin
