"""Keeps users' names from moving the cursor, recolouring the terminal or starting a line."""

from collections.abc import Iterable

from cellsight.core.errors import InputError


def one_line(text: str) -> str:
    """Turns line breaks and other white space into spaces, and control characters into `?`."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


class ListedFaultsError(InputError):
    """Lists several faults of one file. The only line breaks in its message are its own."""

    @classmethod
    def of(cls, name: str, cause: str, faults: Iterable[str], remedy: str) -> "ListedFaultsError":
        listed = "".join(f"\n  {one_line(fault)}" for fault in faults)
        return cls(one_line(name), f"{cause}:{listed}", remedy)
