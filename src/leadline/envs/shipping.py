"""Getting users' own code to workers."""

import sysconfig
from pathlib import Path
from types import ModuleType

import cloudpickle

_INSTALLED = [sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib")]


def is_users_own(module: ModuleType | None) -> bool:
    """Whether a module is a file outside Leadline, Python and the installed packages."""
    file = getattr(module, "__file__", None)
    if not (module and file) or module.__name__.partition(".")[0] == "leadline":
        return False
    path = Path(file)
    in_a_site = {"site-packages", "dist-packages"}.intersection(path.parts)
    return not (in_a_site or any(map(path.is_relative_to, _INSTALLED)))


def send_by_value(module: ModuleType | None) -> None:
    """Workers may not have the user's file, so its classes travel with each job."""
    if is_users_own(module):
        cloudpickle.register_pickle_by_value(module)
