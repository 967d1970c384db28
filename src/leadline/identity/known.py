"""What an agent or an environment is known by, beside its name and settings."""

import dataclasses
import os
from typing import Self

from leadline.identity.contents import Contents
from leadline.identity.modules import was_edited

_IMPORTED = (
    "Your code uses a global or a class that cannot be sent to workers, so they import its modules "
    "from their files, and miss any change made in memory to a class, a function or a large array."
)


@dataclasses.dataclass(frozen=True)
class Known:
    """`checksum` covers code and data, and is the same for all the hardness levels of a family.

    `held` has a checksum for each thing that this one member of it holds. `own` says whether any
    of that is the user's, and `files` are those that it names, outside its settings.
    """

    checksum: str = ""
    held: tuple[tuple[str, str], ...] = ()
    own: bool = False
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()

    @classmethod
    def of(cls, contents: Contents) -> Self:
        notes = (
            f"{namespace['__file__']} has changed since it was imported. These runs use it as it "
            "was then."
            for namespace in contents.own.values()
            if was_edited(namespace)
        )
        said = (_IMPORTED,) if contents.needs_import else tuple(notes)
        files = tuple(filter(os.path.isfile, sorted(contents.paths)))
        return cls(contents.checksum, (), bool(contents.own), said, files)
