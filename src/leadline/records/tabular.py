"""Results that a notebook shows as tables."""

from collections.abc import Sequence
from typing import Any, TypeVar

Row = TypeVar("Row")


def _html(results: Sequence[Any]) -> str:
    """A column for each result. A field that is empty in all of them is left out."""
    import pandas as pd

    def text(value: Any) -> str:
        if isinstance(value, tuple | list):
            return (" to " if value and isinstance(value[0], float) else "; ").join(
                map(text, value)
            )
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
        return "" if value is None else str(value)

    fields = ({k: text(x) for k, x in vars(each).items() if k[0] != "_"} for each in results)
    table = pd.DataFrame(fields).fillna("").T
    return table[table.ne("").any(axis=1)].to_html(header=False)


class Tabular:
    def _repr_html_(self) -> str:
        return _html([self])


class Rows(list[Row]):
    def _repr_html_(self) -> str:
        return _html(self)
