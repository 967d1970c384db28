"""Keeping secrets and absolute folders out of what people share."""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

HIDDEN = re.compile(r"<hidden [0-9a-f]{10}>")
_PASSWORD = r"pass(word|wd|phrase|code)|pwd"
_SECRET = (
    rf"{_PASSWORD}|pass|pw|secrets?|credentials?|creds|auth|authori[sz]ation|cookies?|token|dsn"
    r"|(api|access|account|private|licen[sc]e|signing|encryption|subscription|ssh)_?keys?"
)
_SECRET_NAME = re.compile(rf"({_PASSWORD}|(?<![a-z])({_SECRET}))(?![a-z])")
_SECRET_TEXT = re.compile(
    rf"\w://|\w:[^\s@]+@\w|(?i:({_SECRET})\s*[=:]\s|({_SECRET})=|--({_SECRET})\s|\bbearer\s)"
    r"|-----BEGIN|\b(sk-|gh[pousr]_|github_pat_|glpat-|hf_|xox\w-|AKIA|AIza|eyJ)[\w-]{12}"
)
# From where an absolute path starts to the end of the text, less the name of any file there.
_FOLDER = re.compile(
    r"""(?<![^\s:=,;"'(\[])(?:~\w*[/\\]|/+[\w.]|[A-Za-z]:[/\\]|\\\\\w)"""
    r".*?(?=[/\\][^/\\]+\.[A-Za-z]\w{0,3}(?::[\w.]+)?\Z|\Z)",
    re.DOTALL,
)


def shareable(value: Any, name: str = "") -> Any:
    """A setting, or a mapping of them, with a hash in place of each secret and absolute folder.

    A secret is known by its `name`, such as `api_key`, or by its form, as any URL is. JSON within
    text is searched too. What has nothing to hide comes back equal, so this may be applied twice.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    if isinstance(value, bool | None) or value == "" or HIDDEN.fullmatch(str(value)):
        return value
    if isinstance(value, int | float):
        return _hidden(value) if re.search(rf"({_PASSWORD}|(?<![a-z])pin)$", words) else value
    if _SECRET_NAME.search(words) or (words.endswith("key") and len(str(value)) >= 20):
        return _hidden(value)
    if isinstance(value, Mapping):
        return {shareable(key): shareable(x, str(key)) for key, x in value.items()}
    if isinstance(value, list | tuple):  # In a command, a flag names the word after it.
        flags = [x if str(x).startswith("-") else "" for x in ("", *value)]
        return type(value)(shareable(x, str(flag)) for x, flag in zip(value, flags, strict=False))
    if not isinstance(value, str):
        return value
    head, brace, rest = value.partition("{")
    with contextlib.suppress(ValueError, RecursionError):
        shown = shareable(given := json.loads(brace + rest))
        return shareable(head) + (brace + rest if shown == given else json.dumps(shown))
    if _SECRET_TEXT.search(value):
        return _hidden(value)
    return _FOLDER.sub(lambda folder: _hidden(folder[0]), value)


def here(name: str) -> str:
    """A name that holds a path, with the working folder in place of a hidden one."""
    return re.sub(rf"{HIDDEN.pattern}[/\\]", "", name)


def _hidden(value: Any) -> str:
    return f"<hidden {hashlib.sha256(ascii(value).encode()).hexdigest()[:10]}>"
