"""Getting users' own code to workers."""

import os
import sysconfig
from types import ModuleType

import cloudpickle


def send_by_value(module: ModuleType | None) -> None:
    """Workers may not have the user's file, so its classes travel with each job."""
    file = getattr(module, "__file__", None)
    if module and file and not module.__name__.startswith("leadline."):
        installed = (sysconfig.get_path(name) + os.sep for name in ("purelib", "platlib"))
        if not file.startswith(tuple(installed)):
            cloudpickle.register_pickle_by_value(module)
