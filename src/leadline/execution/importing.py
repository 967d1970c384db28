"""Importing large libraries quickly."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """Imports and compilers make a million lasting objects, which it would keep scanning."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves them all to the oldest generation, without a scan.
            gc.freeze()
            gc.unfreeze()
        gc.enable()
