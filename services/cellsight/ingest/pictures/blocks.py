"""A folder of blocks or crops, each named after its row and column."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from cellsight.core import limits
from cellsight.core.arrays import Pixels
from cellsight.core.chip.layouts import Layout
from cellsight.core.chip.sites import Site, site_of_file
from cellsight.core.digests import file_digest
from cellsight.core.errors import InputError, examples
from cellsight.ingest.pictures.crops import OTHER_CHIPS, CutPicture, View, clarity, cut_site
from cellsight.ingest.pictures.files import ENDINGS, list_pages, read_small
from cellsight.ingest.pictures.matching import (
    COARSE,
    FINE,
    LEAST_MATCH,
    best_match,
    drawn_template,
    find_site_size,
    padded,
    refine_site_size,
)
from cellsight.runs.artifacts.sites import SiteCrop

_NAMING = "Name each picture <anything>_<row>_<col>, and keep one chip in a folder"
# A few blocks are searched at every size, and more then pin the size down.
_BLOCKS_FOR_SEARCH, _BLOCKS_FOR_SCALE = 3, 32


def list_blocks(name: str, folder: Path, layout: Layout) -> dict[Site, Path]:
    files = sorted(p for p in folder.iterdir() if p.suffix.lower() in ENDINGS and p.name[0] != ".")
    limits.require_at_most(name, len(files), limits.SITES, "pictures")
    if not files:
        raise InputError(name, "holds no JPEG, PNG or TIFF pictures", _NAMING)
    if unnamed := [file.name for file in files if not site_of_file(file.stem)]:
        raise InputError(name, f"holds pictures that name no site ({examples(unnamed)})", _NAMING)
    blocks: dict[Site, Path] = {}
    for file in files:
        site = site_of_file(file.stem)
        assert site is not None
        if site in blocks:
            raise InputError(
                name, f"has both {blocks[site].name} and {file.name} for {site}", _NAMING
            )
        if not layout.holds(site):
            raise InputError(
                name,
                f"has {file.name}, outside a chip of {layout.rows} rows and {layout.columns} columns",
                "Names give the row first and count from 1; --grid sets another size",
            )
        blocks[site] = file
    return blocks


def _window(block: Pixels, view: View) -> tuple[Pixels, tuple[int, int]]:
    """The surroundings of what looks most like a site, and their corner in the block."""
    margin, side = view.window_side // 2, view.window_side
    surround = padded(block, margin)
    match = best_match(surround, view.site_size, view.template, COARSE)
    left = min(max(round(match.x - side / 2), 0), surround.shape[1] - side)
    top = min(max(round(match.y - side / 2), 0), surround.shape[0] - side)
    return surround[top : top + side, left : left + side], (left - margin, top - margin)


def _cut_block(site: Site, block: Pixels, view: View) -> SiteCrop:
    window, corner = _window(block, view)
    return cut_site(site, window, corner, (block.shape[1], block.shape[0]), view)


def _pages(name: str, file: Path) -> dict[int, Pixels]:
    shown_as = f"{name}/{file.name}"
    return {page: read_small(shown_as, file, page) for page in list_pages(shown_as, file)}


def _rough_view(name: str, files: Sequence[Path]) -> View:
    # Some blocks are covered or blurred, so a few more are tried before giving up.
    for start in range(0, min(len(files), 4 * _BLOCKS_FOR_SEARCH), _BLOCKS_FOR_SEARCH):
        some = [_pages(name, file).values() for file in files[start : start + _BLOCKS_FOR_SEARCH]]
        by_page = [find_site_size(page, drawn_template()) for page in zip(*some, strict=False)]
        best = max(by_page, key=lambda scale: scale.match)
        if best.match >= LEAST_MATCH:
            return View(drawn_template(), best.site_size)
    remedy = f"Check that these are upright pictures of a chip. {OTHER_CHIPS}"
    raise InputError(name, "shows no C1 HT capture sites", remedy)


def _clearest_window(name: str, file: Path, view: View) -> Pixels:
    windows = [_window(block, view)[0] for block in _pages(name, file).values()]
    return max(
        windows, key=lambda each: best_match(each, view.site_size, view.template, FINE).score
    )


def _find_view(name: str, files: Iterable[Path]) -> View:
    """The scale, from blocks all over the chip. Their content picks them, so names can't matter."""
    shuffled = sorted(files, key=file_digest)
    rough = _rough_view(name, shuffled)
    windows = [_clearest_window(name, file, rough) for file in shuffled[:_BLOCKS_FOR_SCALE]]
    return View(rough.template, refine_site_size(windows, rough.site_size, rough.template))


def cut_blocks(name: str, folder: Path, layout: Layout, template: Pixels | None) -> CutPicture:
    """Each file's page is chosen on its own, since the focus changes across a chip."""
    files = list_blocks(name, folder, layout)
    view = _find_view(name, files.values()) if template is None else View(template, len(template))
    cut = CutPicture([], view)
    for site, file in files.items():
        crops = {page: _cut_block(site, block, view) for page, block in _pages(name, file).items()}
        clarities = {page: clarity([crop]) for page, crop in crops.items()}
        best_page = max(clarities, key=clarities.__getitem__)
        cut.crops.append(crops[best_page])
        if len(crops) > 1:
            cut.pages[best_page + 1] += 1
    return cut
