"""The largest inputs that cellsight takes. docs/inputs.md and docs/sheets.md list them."""

from dataclasses import dataclass

from cellsight.core.errors import InputError

PIXELS = 4_000_000_000
BLOCK_PIXELS = 50_000_000
SITES = 10_000
CELLS = 20_000_000
GENES = 500_000
STORED_VALUES = 20_000_000_000
# Text tables and old .h5ad files can't be read a few cells at a time.
VALUES_IN_MEMORY = 1_000_000_000
TEXT_BYTES = 8_000_000_000
LINE_BYTES = 64_000_000
# A little over the rows of a worksheet, all of which a spreadsheet may save.
BLANK_LINES = 1_100_000
SMALL_FILE_BYTES = 1_000_000_000
WORKBOOK_BYTES = 100_000_000
TABLE_COLUMNS = 2_000
TABLE_ROW_CHARACTERS = 1_000_000
SHEET_ROWS = 5_000
SHEET_COLUMNS = 200
# A sheet's value is copied to each of its sample's cells.
SHEET_VALUE_CHARACTERS = 2_000

# What a small table may unfold to for each megabyte of its file, and in a smaller file. A packed
# file can claim a thousand times its size, and real ones stay far below these.
ROWS_PER_MB = 400_000
VALUES_PER_MB = 5_000_000
CHARACTERS_PER_MB = 50_000_000
# A workbook's XML tags and attributes, and those of its tags that are in memory together.
XML_NODES_PER_MB = 1_500_000
XML_TAGS_HELD_PER_MB = 100_000


def require_at_most(subject: str, found: int, limit: int, unit: str) -> None:
    if found > limit:
        raise InputError(
            subject,
            f"has {found:,} {unit}, and the limit is {limit:,}",
            "Check that it is the right file, or split it",
        )


def require_few_blank_lines(subject: str, n_blank: int) -> None:
    if n_blank > BLANK_LINES:
        cause = f"has over {BLANK_LINES:,} blank lines"
        raise InputError(subject, cause, "Check that it is the right file")


@dataclass(frozen=True)
class Allowance:
    """Keeps the memory and the time that a file takes in proportion to its size."""

    name: str
    n_bytes: int

    def limit(self, per_mb: int) -> int:
        return max(per_mb, per_mb * self.n_bytes // 1_000_000)

    def require(self, found: int, per_mb: int, unit: str) -> None:
        limit = self.limit(per_mb)
        if found > limit:
            raise InputError(
                self.name,
                f"unfolds to over {limit:,} {unit}, the limit for a file of {self.n_bytes:,} bytes",
                "Check that it is the right file, and save the table alone as a plain CSV file",
            )
