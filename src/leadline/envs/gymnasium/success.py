"""Whether, and when, a Gymnasium environment reports success."""

import contextlib
import inspect
import pickletools
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from leadline.envs.gymnasium import snapshots
from leadline.identity.contents import Contents
from leadline.identity.modules import find_file, is_own, is_own_file

SUCCESS_KEYS = ("is_success", "success")
_AS_A_KEY = re.compile(r"""["'](is_)?success["']|\b(is_)?success=""")


def reports_success(info: Mapping[str, Any]) -> bool:
    return any(info.get(key) for key in SUCCESS_KEYS)


def may_report_success(layers: list[Any]) -> bool:
    """Whether either key appears in the code of these layers, or of what they hold.

    Playing cannot tell, since many environments set the key only once the goal is found.
    """
    held = [value for layer in layers for value in (layer, *vars(layer).values())]
    classes = {base for value in held for base in type(value).__mro__}
    for name in {cls.__module__ for cls in classes}:
        module = sys.modules.get(name)
        general = name.startswith(("gymnasium.vector", "numpy")) or name in sys.stdlib_module_names
        if module and not general and not is_own(vars(module)):
            with contextlib.suppress(OSError, TypeError):  # Compiled modules have no source.
                if _AS_A_KEY.search(inspect.getsource(module)):
                    return True
    # The user's own code may have no file, but all that it uses is in its pickle.
    try:
        pickled = snapshots.dumps(layers)
    except Exception:
        return True
    if any(word in SUCCESS_KEYS for _, word, _ in pickletools.genops(pickled)):
        return True
    return any(_AS_A_KEY.search(file.read_text(errors="replace")) for file in _helpers(layers))


def _helpers(layers: list[Any]) -> Iterator[Path]:
    """The user's files that these layers may import inside a function, with their packages."""
    functions = Contents(layers, pickler=snapshots.Pickler()).objects
    codes = [x.__code__ for x in functions if type(x) is FunctionType and is_own(x.__globals__)]
    for code in codes:
        codes.extend(x for x in code.co_consts if isinstance(x, CodeType))
    for name in {name for code in codes for name in code.co_names} - {"__main__"}:
        if (file := find_file(name)) and file.endswith(".py") and is_own_file(file, name):
            path = Path(file)
            yield from path.parent.rglob("*.py") if path.name == "__init__.py" else [path]
