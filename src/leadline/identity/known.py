"""What an agent or an environment is known by, beside its name and settings."""

import dataclasses
import secrets
from typing import Any, Self

from leadline.identity import modules
from leadline.identity.hashing import Hasher
from leadline.identity.pickling import Reducer
from leadline.identity.shipping import Parcel


@dataclasses.dataclass(frozen=True)
class Known:
    """`checksum` covers code and data, and is the same for all the hardness levels of a family.

    `held` has a checksum for each thing that this one member of it holds. `texts` are the strings
    in it, `imports` the words of its import statements, and `packages` the installed ones it names.
    """

    checksum: str = ""
    held: tuple[tuple[str, str], ...] = ()
    is_users: bool = False
    notes: tuple[str, ...] = ()
    texts: frozenset[str] = frozenset()
    imports: frozenset[str] = frozenset()
    packages: frozenset[str] = frozenset()

    @classmethod
    def of(cls, value: Any, reducer: Reducer | None = None, named: bool = False) -> Self:
        """By all that a worker is sent of it. A name stands for the globals that cannot be."""
        try:
            parcel = Parcel(value, reducer)
            if parcel.opaque and not named:
                raise TypeError(f"the global {min(parcel.opaque)} cannot be pickled")
        except Exception as error:  # A `__reduce__` is anyone's code.
            note = (
                f"What your code holds cannot be compared ({error}), so its runs are never reused. "
                "To reuse those of a Gymnasium environment, give it an env.name."
            )
            return cls(secrets.token_hex(16), is_users=True, notes=(note,))
        hasher = Hasher(reducer, parcel.from_files)
        names = {
            key: str(namespace.get("__name__")) for key, namespace in parcel.namespaces.items()
        }
        ordered = sorted(parcel.variables.items(), key=lambda item: names[item[0]])
        checksum = hasher.of([value, [sorted(variables.items()) for _, variables in ordered]])
        notes = tuple(
            f"{module.__file__} has changed since it was imported. These runs use it as it was."
            for module in (modules.user_modules().values() if names else ())
            if id(vars(module)) in names and modules.was_edited(module)
        )
        words = frozenset(hasher.texts), frozenset(parcel.named("IMPORT"))
        installed = (x for x in hasher.libraries if not modules.is_user_code(modules.globals_of(x)))
        packages = frozenset(name.partition(".")[0] for name in installed)
        return cls(checksum, (), bool(names), notes, *words, packages)
