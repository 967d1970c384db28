"""Which keys a Gymnasium environment may put in its info, as far as its code shows."""

import contextlib
import inspect
import pickletools
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from leadline.envs.gymnasium import snapshots
from leadline.identity.contents import Contents
from leadline.identity.modules import find_file, globals_of, is_own, is_own_file


def keys_in_code(layers: list[Any], keys: Sequence[str]) -> tuple[set[str], bool]:
    """The keys in the code of these layers or of what they hold, and whether all of it was seen.

    Playing cannot tell, since many environments set a key only once the goal is found. It would
    also disturb an environment that is to be seeded once.
    """
    either = "|".join(keys)
    as_a_key, found = re.compile(rf"""["']({either})["']|\b({either})="""), set[str]()

    def read(source: str) -> None:
        if any(key in source for key in keys):  # Far quicker than the pattern.
            found.update(map("".join, as_a_key.findall(source)))

    held = [value for layer in layers for value in (layer, *vars(layer).values())]
    classes = {base for value in held for base in type(value).__mro__}
    for name in {cls.__module__ for cls in classes}:
        module = sys.modules.get(name)
        general = name.startswith(("gymnasium.vector", "numpy")) or name in sys.stdlib_module_names
        if module and not general and not is_own(vars(module)):
            with contextlib.suppress(OSError, TypeError):  # Compiled modules have no source.
                read(inspect.getsource(module))
    # The user's own code may have no file, but all that it uses is in its pickle.
    try:
        pickled = snapshots.dumps(layers)
    except Exception:
        for cls in classes:
            if is_own(globals_of(cls.__module__)):
                found.update(word for word in _constants(cls) if word in keys)
        return found, False
    found.update(str(word) for _, word, _ in pickletools.genops(pickled) if word in keys)
    for file in _helpers(layers):
        read(file.read_text(errors="replace"))
    return found, True


def _constants(value: Any) -> Iterator[str]:
    """The strings that a class's methods spell out."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, type):
        methods = (x for x in vars(value).values() if isinstance(x, FunctionType))
        yield from _constants(tuple(method.__code__ for method in methods))
    elif isinstance(value, CodeType | tuple):
        for part in value.co_consts if isinstance(value, CodeType) else value:
            yield from _constants(part)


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
