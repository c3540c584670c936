"""Keeps repeated names apart, and makes names fit for folders."""

import re
from collections.abc import Sequence


def folder_name(name: str) -> str:
    """Turns a name into one harmless step of a path."""
    return re.sub(r"[^\w.+-]+", "_", name).strip("._-")[:60] or "sample"


def unique_names(names: Sequence[str]) -> list[str]:
    """A repeated name gets ``#2``, ``#3`` and so on, which no aligner uses as a suffix."""
    taken = set(names)
    if len(taken) == len(names):
        return list(names)
    copies: dict[str, int] = {}
    unique = []
    for name in names:
        copies[name] = copies.get(name, 0) + 1
        while copies[name] > 1 and f"{name}#{copies[name]}" in taken:
            copies[name] += 1
        unique.append(name if copies[name] == 1 else f"{name}#{copies[name]}")
    return unique
