"""The ending of a checksum that says which revision its runs belong to."""

import re


def split_revision(checksum: str) -> tuple[str, int]:
    found = re.fullmatch(r"(.*?)-?r(\d+)", checksum)
    return (found[1], int(found[2])) if found else (checksum, 0)


def with_revision(checksum: str, number: int) -> str:
    return f"{checksum}-r{number}".lstrip("-") if number else checksum
