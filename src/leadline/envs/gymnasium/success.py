"""Whether, and when, a Gymnasium environment reports success."""

import contextlib
import inspect
import pickletools
import re
import sys
from collections.abc import Mapping
from typing import Any

from leadline.envs.gymnasium import snapshots
from leadline.identity.modules import is_own

SUCCESS_KEYS = ("is_success", "success")
_AS_A_KEY = re.compile(r"""["'](is_)?success["']|\b(is_)?success=""")


def reports_success(info: Mapping[str, Any]) -> bool:
    return any(info.get(key) for key in SUCCESS_KEYS)


def may_report_success(layers: list[Any]) -> bool:
    """Whether either key appears in the code of these layers.

    Playing cannot tell, since many environments set the key only once the goal is found.
    """
    classes = {base for layer in layers for base in type(layer).__mro__}
    modules = {sys.modules.get(cls.__module__) for cls in classes}
    for module in modules - {None}:
        if (
            module
            and not is_own(vars(module))
            and not module.__name__.startswith("gymnasium.vector")
        ):
            with contextlib.suppress(OSError, TypeError):  # Compiled modules have no source.
                if _AS_A_KEY.search(inspect.getsource(module)):
                    return True
    # The user's own code may have no file, but all that it uses is in its pickle.
    functions = [x for layer in layers for x in vars(layer).values() if inspect.isfunction(x)]
    try:
        pickled = snapshots.dumps([*classes, *functions])
    except Exception:
        return True
    return any(word in SUCCESS_KEYS for _, word, _ in pickletools.genops(pickled))
