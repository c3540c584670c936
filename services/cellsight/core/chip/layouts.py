"""How the sites of a chip, or the wells of a plate, are arranged and named."""

from dataclasses import dataclass, replace
from string import ascii_uppercase

from cellsight.core.chip.sites import Site


@dataclass(frozen=True)
class Layout:
    name: str
    rows: int
    columns: int
    lettered_rows: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    def holds(self, site: Site) -> bool:
        return 1 <= site.row <= self.rows and 1 <= site.col <= self.columns

    def row_label(self, row: int) -> str:
        return ascii_uppercase[row - 1] if self.lettered_rows else str(row)

    def site_name(self, row: int, col: int) -> str:
        return f"{self.row_label(row)}{col:02d}" if self.lettered_rows else str(Site(row, col))


@dataclass(frozen=True)
class ChipLayout(Layout):
    """A layout whose sites can be found in a picture. Lengths are in the pixels of `geometry`."""

    row_pitch: float
    column_pitch: float
    # The chip's two halves face away from each other, so the middle two columns are further apart.
    mirror_gap: float
    # The last column of the left half. It is unknown in a picture of only a part of the chip.
    mirror_after: int | None

    def with_shape(self, shape: tuple[int, int]) -> "ChipLayout":
        """The same kind of chip, as a picture with these rows and columns shows it."""
        rows, columns = shape
        mirror_after = self.mirror_after if columns == self.columns else None
        return replace(self, rows=rows, columns=columns, mirror_after=mirror_after)


# The lengths were measured on blocks of the ImageDoubler paper's first chip.
C1_HT = ChipLayout(
    name="C1 HT chip",
    rows=40,
    columns=20,
    lettered_rows=False,
    row_pitch=731.0,
    column_pitch=1436.0,
    mirror_gap=2520.0,
    mirror_after=10,
)
# The 96-site C1 chip is harvested into a plate, and its sites are named after the wells.
WELLS_96 = Layout("96 wells", rows=8, columns=12, lettered_rows=True)
WELLS_384 = Layout("384 wells", rows=16, columns=24, lettered_rows=True)


def layout_named(name: str) -> Layout:
    return {layout.name: layout for layout in (C1_HT, WELLS_96, WELLS_384)}[name]
