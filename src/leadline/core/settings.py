"""Declaring, listing and checking the settings of agents and environments.

Every field of an agent or environment is a setting, unless it is declared with `internal`.
"""

import dataclasses
import functools
import typing
from collections.abc import Mapping
from typing import Annotated, Any

import equinox as eqx
import pydantic

from leadline.errors import InputError, unknown


def setting(
    default: Any,
    meaning: str,
    *,
    static: bool = False,
    recorded: bool = True,
    ge: float | None = None,
    gt: float | None = None,
    le: float | None = None,
    lt: float | None = None,
) -> Any:
    """Declares a setting, with the bounds `ge`, `gt`, `le` or `lt` that its value must obey.

    An agent's floats are traced, so that a sweep over them compiles once; declare one `static` to
    branch on it in Python. A setting that cannot change a result is not `recorded`.
    """
    bounds = {"ge": ge, "gt": gt, "le": le, "lt": lt}
    metadata = {
        "meaning": meaning,
        "bounds": {name: bound for name, bound in bounds.items() if bound is not None},
        "recorded": recorded,
    }
    return eqx.field(default=default, static=static, metadata=metadata)


def internal(*, static: bool = False) -> Any:
    """Declares a field that users do not set, such as loaded data."""
    return eqx.field(default=None, static=static, metadata={"internal": True})


@dataclasses.dataclass(frozen=True)
class Setting:
    name: str
    kind: Any
    default: Any
    meaning: str = ""
    bounds: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    recorded: bool = True

    @functools.cached_property
    def _adapter(self) -> pydantic.TypeAdapter:
        finite: dict[str, Any] = {"allow_inf_nan": False} if self.kind is float else {}
        # Compiled code counts in 32 bits.
        fits: dict[str, Any] = {"lt": 2**31} if self.kind is int else {}
        checked: Any = Annotated[self.kind, pydantic.Field(**{**finite, **fits, **self.bounds})]
        return pydantic.TypeAdapter(checked)

    def parse(self, value: Any, owner: str) -> Any:
        """The value in this setting's own type, from that type or from the text a user typed."""
        given = value.item() if hasattr(value, "item") and value.ndim == 0 else value
        if typing.get_origin(self.kind) is tuple and isinstance(given, str | int):
            items = (item.strip(" \"'") for item in str(given).strip("[] ").split(","))
            given = [item for item in items if item]
        try:
            parsed = self._adapter.validate_python(given)
        except pydantic.ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input should", "it should")
            raise InputError(f"{owner}.{self.name}={value!r} cannot be used: {reason}.") from None
        if isinstance(given, bool) and not isinstance(parsed, bool):
            raise InputError(f"{owner}.{self.name}={value!r} cannot be used: it needs a number.")
        return parsed


@functools.cache
def settings_of(cls: type) -> dict[str, Setting]:
    """The settings of a class. A subclass may change a default and inherit the rest."""
    kinds = typing.get_type_hints(cls, include_extras=True)
    found = {}
    for field in dataclasses.fields(cls):
        declared = (vars(base).get("__dataclass_fields__", {}) for base in cls.__mro__)
        versions = (fields[field.name].metadata for fields in declared if field.name in fields)
        metadata: Any = next((m for m in versions if "meaning" in m or "internal" in m), {})
        if field.init and "internal" not in metadata:
            if vars(cls).get(field.name, field.default) is not field.default:
                raise InputError(
                    f"{cls.__name__}.{field.name} needs a type to be a setting's new default, "
                    f"as in `{field.name}: float = ...`."
                )
            details = {k: metadata[k] for k in Setting.__annotations__ if k in metadata}
            found[field.name] = Setting(field.name, kinds[field.name], field.default, **details)
    return found


def parse_settings(cls: type, values: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Every setting of `cls`, checked: from `values`, or else its default."""
    settings = settings_of(cls)
    for name in values:
        if name not in settings:
            raise unknown("setting", f"{owner}.{name}", (f"{owner}.{known}" for known in settings))
    for name, declared in settings.items():
        if name not in values and declared.default is dataclasses.MISSING:
            raise InputError(f"{owner}.{name} has no default. Set it.")
    return {name: s.parse(values.get(name, s.default), owner) for name, s in settings.items()}
