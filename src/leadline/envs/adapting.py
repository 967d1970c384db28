"""What the adapters for other libraries share."""

import dataclasses
import json
from typing import Any

from leadline.core.nesting import check_nesting, too_deep
from leadline.errors import InputError


@dataclasses.dataclass(frozen=True)
class Held:
    """Another library's object as a static field: equal when the keys are, even once pickled."""

    key: str
    value: Any = dataclasses.field(compare=False, repr=False)


def parse_options(text: str, name: str = "env.options") -> dict[str, Any]:
    try:
        options = json.loads(text or "{}")
    except RecursionError:
        raise too_deep(name) from None
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise InputError(
            f"{name}={text!r} is not a JSON object. Write it like '{{\"size\": 8}}', "
            "with double quotes around names and true or false in lower case."
        )
    check_nesting(options, name)
    return options
