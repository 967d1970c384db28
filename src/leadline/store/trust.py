"""Telling the files that this user wrote from anyone else's, as Jupyter does for notebooks.

Whatever in a file may name code is signed with a key that only its writer has. The secrets and
folders that the file hides stay beside that key.
"""

import contextlib
import hmac
import json
import secrets
from pathlib import Path
from typing import Any

import platformdirs

from leadline.errors import StoreError
from leadline.records.private import shareable
from leadline.store.files import write_atomically


def sealed(names: Any, sign: bool = True) -> tuple[Any, str]:
    """What a file may hold of these, and its signature, which is empty with no folder to write."""
    shown = shareable(names := json.loads(json.dumps(names)))
    with contextlib.suppress(OSError, StoreError):
        if sign and not _private("key").exists():
            write_atomically(_private("key"), secrets.token_bytes(32), private=True)
        signature = _signature(shown) if sign else ""
        if sign and shown != names and not _private(signature).exists():
            write_atomically(_private(signature), json.dumps(names).encode(), private=True)
        return shown, signature
    return shown, ""


def unsealed(shown: Any, signature: Any) -> tuple[Any, bool]:
    """The same with whatever this user hid, and whether it was this user who signed it."""
    with contextlib.suppress(OSError):
        if signature == _signature(shown):
            hidden = _private(signature)
            return json.loads(hidden.read_bytes()) if hidden.exists() else shown, True
    return shown, False


def _signature(shown: Any) -> str:
    text = json.dumps(shown, sort_keys=True).encode()
    return hmac.new(_private("key").read_bytes(), text, "sha256").hexdigest()


def _private(name: str) -> Path:
    return platformdirs.user_data_path("leadline") / name
