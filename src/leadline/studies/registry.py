"""The names of agents and environments, and how users' own classes are found."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import pkgutil
import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from leadline.errors import InputError, unknown

AGENTS = {
    "dqn": "leadline.agents.dqn:DQN",
    "bootstrapped-dqn": "leadline.agents.ensembles:BootstrappedDQN",
    "prior-dqn": "leadline.agents.ensembles:PriorDQN",
    "bayesian-dqn": "leadline.agents.bayesian_dqn:BayesianDQN",
}
ENVS = {
    "deep-sea": "leadline.envs.deep_sea:DeepSea",
    "cartpole": "leadline.envs.cartpole:CartPole",
    "cartpole-swingup": "leadline.envs.swingup:CartPoleSwingup",
    "mnist": "leadline.envs.mnist:Mnist",
}
# Families of environments, whose names go on after a colon.
FAMILIES = {
    "table:FILE": "leadline.envs.table_bandit:TableBandit",
    "gymnasium:ID": "leadline.envs.gymnasium_env:GymnasiumEnvironment",
    "gymnax:ID": "leadline.envs.gymnax_env:GymnaxEnvironment",
    "bsuite:ID": "leadline.envs.bsuite_env:BsuiteEnvironment",
}


def family(prefix: str) -> type | None:
    paths = [path for name, path in FAMILIES.items() if name.partition(":")[0] == prefix]
    return pkgutil.resolve_name(paths[0]) if paths else None


def find_class(given: object, kind: str, base: Any, named: dict[str, str]) -> type:
    """A subclass of `base`, from its name in `named`, from `module:Class`, or as it is."""
    found = given
    if isinstance(given, str):
        if given in named:
            return pkgutil.resolve_name(named[given])
        if ":" not in given:
            raise unknown(kind, given, [*named, "module:Class"])
        found = _import_class(given, kind)
    if not (isinstance(found, type) and issubclass(found, base)):
        bases = " or ".join(b.__name__ for b in (base if isinstance(base, tuple) else [base]))
        raise InputError(f"The {kind} {given!r} must be a subclass of {bases}.")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(getattr(found, "__abstractmethods__", ())))
        raise InputError(f"The {kind} {found.__name__} must define: {missing}.")
    _send_by_value(sys.modules.get(found.__module__))
    return found


def search_working_folder() -> None:
    """Lets a module beside the user be imported, as it would be by `python`."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _import_class(path: str, kind: str) -> object:
    module_name, _, class_name = path.rpartition(":")
    search_working_folder()
    if module_name.endswith(".py"):
        file = Path(module_name).resolve()
        if not file.is_file():
            raise InputError(f"The {kind} {path!r} cannot be found: there is no {module_name}.")
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        module_name = file.stem
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # It is the user's code, and may fail in any way.
        raise InputError(
            f"The {kind} {path!r} cannot be imported: {type(error).__name__}: {error}. "
            "Give a name that `leadline list` shows, module:Class, or file.py:Class."
        ) from error
    if not hasattr(module, class_name):
        classes = (name for name, value in vars(module).items() if isinstance(value, type))
        raise unknown(f"class in {module.__file__},", class_name, classes)
    return getattr(module, class_name)


def _send_by_value(module: ModuleType | None) -> None:
    """Workers may not have the user's file, so its classes travel with each job."""
    file = getattr(module, "__file__", None)
    if module and file and not module.__name__.startswith("leadline."):
        installed = (sysconfig.get_path(name) + os.sep for name in ("purelib", "platlib"))
        if not file.startswith(tuple(installed)):
            cloudpickle.register_pickle_by_value(module)


def name_of(cls: type) -> str:
    """The name under which a class's runs are stored."""
    path = f"{cls.__module__}:{cls.__qualname__}"
    return next((name for name, known in (AGENTS | ENVS).items() if known == path), path)


def code_checksum(cls: type) -> str:
    """Changes when the user edits their class, so that its old runs are not taken for new ones."""
    sources = []
    for base in cls.__mro__:
        if base.__module__.partition(".")[0] not in ("leadline", "equinox", "builtins", "abc"):
            sources.append(_source(base))
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:16] if sources else ""


def _source(cls: type) -> str:
    # A script or notebook also holds the study itself, and editing that must not orphan its runs.
    if cls.__module__ != "__main__":
        try:
            return inspect.getsource(sys.modules[cls.__module__])
        except (KeyError, OSError, TypeError):
            pass
    methods = (getattr(value, "fget", None) or value for value in vars(cls).values())
    functions = (inspect.unwrap(getattr(method, "method", method)) for method in methods)
    return "".join(_instructions(f.__code__) for f in functions if inspect.isfunction(f))


def _instructions(code: object) -> str:
    if isinstance(code, frozenset):
        return repr(sorted(map(repr, code)))
    if not inspect.iscode(code):
        return repr(code)
    return repr([code.co_code, code.co_names, [_instructions(c) for c in code.co_consts]])
