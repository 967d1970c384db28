"""What a user may choose about a report."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationError

from leadline.errors import InputError


class Options(BaseModel):
    """`leadline.report` describes them."""

    agents: tuple[str, ...] = Field(default=(), min_length=1)
    labels: dict[str, Annotated[str, Field(pattern=r"\S")]] = {}
    smoothing: float = Field(default=0.0, ge=0, le=1, strict=True)
    width: float | None = Field(default=None, ge=2.5, le=20, strict=True)
    height: float | None = Field(default=None, ge=1.5, le=20, strict=True)

    @classmethod
    def checked(cls, agents: Any, **given: Any) -> Self:
        given["agents"] = [agents] if isinstance(agents, str) else agents
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            cause = "A label needs some text" if "pattern" in fault["type"] else fault["msg"]
            raise InputError(f"{name}={given[name]!r} cannot be used. {cause}.") from None
