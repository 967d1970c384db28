"""Whether, and when, a Gymnasium environment reports success."""

from collections.abc import Mapping
from typing import Any

SUCCESS_KEYS = ("is_success", "success")


def reports_success(info: Mapping[str, Any]) -> bool:
    return any(info.get(key) for key in SUCCESS_KEYS)
