"""What an agent or an environment is known by, beside its name and settings."""

import dataclasses
from typing import Self

from leadline.identity.contents import Contents
from leadline.identity.modules import was_edited


@dataclasses.dataclass(frozen=True)
class Known:
    """`checksum` covers code and data, and is the same for all the hardness levels of a family.

    `held` has a checksum for each thing that this one member of it holds. `own` says whether any
    of that is the user's.
    """

    checksum: str = ""
    held: tuple[tuple[str, str], ...] = ()
    own: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, contents: Contents) -> Self:
        notes = (
            f"{namespace['__file__']} has changed since it was imported. These runs use it as it "
            "was then."
            for namespace in contents.own.values()
            if was_edited(namespace)
        )
        return cls(contents.checksum, (), bool(contents.own), tuple(notes))
