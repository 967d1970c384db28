"""The names of agents and environments, and how users' own classes are found."""

import importlib
import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any

from leadline.errors import InputError, unknown
from leadline.identity.modules import find_file, globals_of

AGENTS = {
    "scout-dqn": "leadline.agents.scout_dqn:ScoutDQN",
    "dqn": "leadline.agents.dqn:DQN",
    "bootstrapped-dqn": "leadline.agents.ensembles:BootstrappedDQN",
    "prior-dqn": "leadline.agents.ensembles:PriorDQN",
    "bayesian-dqn": "leadline.agents.bayesian_dqn:BayesianDQN",
    "hyper-agent": "leadline.agents.hyper_agent:HyperAgent",
    "neural-linear": "leadline.agents.neural_linear:NeuralLinear",
}
PLAYERS = AGENTS | {"random": "leadline.parts.baselines:Baseline"}  # All that a study may name.
ENVS = {
    "deep-sea": "leadline.envs.jax.deep_sea:DeepSea",
    "cartpole": "leadline.envs.jax.cartpole:CartPole",
    "cartpole-swingup": "leadline.envs.jax.swingup:CartPoleSwingup",
    "bsuite-swingup": "leadline.envs.jax.bsuite_swingup:BsuiteSwingup",
    "mnist": "leadline.envs.bandits.mnist:Mnist",
}
# Families of environments, whose names go on after a colon.
FAMILIES = {
    "table:FILE": "leadline.envs.bandits.table:TableBandit",
    "gymnasium:ID": "leadline.envs.gymnasium.environment:GymnasiumEnvironment",
    "gymnax:ID": "leadline.envs.jax.gymnax:GymnaxEnvironment",
    "bsuite:ID": "leadline.envs.gymnasium.bsuite:BsuiteEnvironment",
}

# Where classes were in the first release, as commands and saved agents may name them.
_MOVED = {
    "leadline.envs.deep_sea:DeepSea": "deep-sea",
    "leadline.envs.cartpole:CartPole": "cartpole",
    "leadline.envs.swingup:CartPoleSwingup": "cartpole-swingup",
    "leadline.envs.mnist:Mnist": "mnist",
}


def family(prefix: str) -> type | None:
    paths = [path for name, path in FAMILIES.items() if name.partition(":")[0] == prefix]
    return pkgutil.resolve_name(paths[0]) if paths else None


def find_class(given: object, kind: str, base: Any, named: dict[str, str]) -> type:
    """A subclass of `base`, from its name in `named`, from `module:Class`, or as it is."""
    found = given
    if isinstance(given, str):
        if (name := _MOVED.get(given, given)) in named:
            return pkgutil.resolve_name(named[name])
        if ":" not in given:
            raise unknown(kind, given, [*named, "module:Class"])
        found = _import_class(given, kind)
    if not (isinstance(found, type) and issubclass(found, base)):
        wanted = (base[0] if isinstance(base, tuple) else base).__name__
        hint = " For Gymnasium, give a function or gymnasium:ID." if kind == "environment" else ""
        raise InputError(f"The {kind} {given!r} must be a subclass of {wanted}.{hint}")
    if inspect.isabstract(found):
        missing = ", ".join(sorted(getattr(found, "__abstractmethods__", ())))
        raise InputError(f"The {kind} {found.__name__} must define: {missing}.")
    return found


def is_gymnasium_class(given: object) -> bool:
    return isinstance(given, type) and any(
        base.__module__.startswith("gymnasium.") for base in given.__mro__
    )


def is_gymnax(given: object) -> bool:
    """For a class, an instance, or the instance and parameters that `gymnax.make` returns."""
    given = given[0] if isinstance(given, tuple) and given else given
    bases = (given if isinstance(given, type) else type(given)).__mro__
    return any(base.__module__.startswith("gymnax.environments.") for base in bases)


def find_maker(path: str) -> Any:
    """The function, or the other library's class, that `module:name` leads to, if any."""
    found = None if path in _MOVED else _import_class(path, "environment")
    is_function = callable(found) and not isinstance(found, type)
    return found if is_function or is_gymnasium_class(found) or is_gymnax(found) else None


def find_rule(given: Any) -> Any:
    """The function, callable object or `Explorer` that is given, or that `module:name` names."""
    if isinstance(given, str) and ":" in given:
        given = _import_class(given, "agent")
    is_rule = callable(given) or hasattr(given, "observe")
    return given if is_rule and not isinstance(given, type) else None


def search_working_folder() -> None:
    """Lets a module beside the user be imported, as it would be by `python`."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _import_class(path: str, kind: str) -> object:
    module_name, _, class_name = path.rpartition(":")
    search_working_folder()
    file = None
    if module_name.endswith(".py"):
        file = Path(module_name).resolve()
        if not file.is_file():
            raise InputError(f"The {kind} {path!r} cannot be found: there is no {module_name}.")
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        module_name = file.stem
    importlib.invalidate_caches()
    if file and Path(other := file_of(module_name) or module_name).resolve() != file:
        raise InputError(f"{file} has the same name as {other}. Rename it.")
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:  # It is the user's code, and may fail in any way.
        raise InputError(
            f"The {kind} {path!r} cannot be imported: {type(error).__name__}: {error}. "
            "Give a name that `leadline list` shows, module:Class, or file.py:Class."
        ) from error
    if not hasattr(module, class_name):
        classes = (name for name, value in vars(module).items() if callable(value))
        raise unknown(f"class in {module.__file__},", class_name, classes)
    return getattr(module, class_name)


def file_of(module: str) -> str | None:
    """The file of a module or of `file.py`, found without running anything."""
    search_working_folder()
    if module.endswith(".py"):
        return str(Path(module).resolve())
    return globals_of(module).get("__file__") or find_file(module)


def is_built_in(name: str) -> bool:
    """Whether the name of a class is one that `find_class` looks up, and does not import."""
    return ":" not in name or name in (*_MOVED, *AGENTS.values(), *ENVS.values())


def name_of(cls: type) -> str:
    """The name under which a class's runs are stored."""
    path = f"{cls.__module__}:{cls.__qualname__}"
    return next((name for name, known in (PLAYERS | ENVS).items() if known == path), path)


def path_of(cls: type) -> str:
    """A name by which `find_class` can find a class from any folder."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return f"{file}:{cls.__name__}" if file and Path(file).stem == cls.__module__ else name_of(cls)
