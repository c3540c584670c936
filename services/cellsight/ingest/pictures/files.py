"""Opens pictures of any size as 8-bit grey, and reads large ones in strips."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import pyvips

from cellsight.core import limits
from cellsight.core.arrays import Array, Pixels
from cellsight.core.errors import InputError, reading
from cellsight.ingest.pictures.levels import Levels, sample_stride

ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_PICTURE = "a JPEG, PNG or TIFF picture"
_OVERVIEW_PIXELS = 60_000_000
_STRIP_ROWS = 256
_MOST_PAGES = 100
# The most that Linux grants any user by default.
_PIPE_BYTES = 2**20

logging.getLogger("pyvips").setLevel(logging.ERROR)
# The cache knows a file by its name, and would answer for one that has since changed.
pyvips.cache_set_max(0)
pyvips.block_untrusted_set(True)


def _header(path: Path, **options: Any) -> Any:
    return pyvips.Image.new_from_file(str(path), access="sequential", fail_on="error", **options)


def _is_format(image: Any, *formats: str) -> bool:
    return bool(image.get("vips-loader").startswith(formats))


def list_pages(name: str, path: Path) -> list[int]:
    """The pages of full size, from 0. A TIFF's others are previews of these."""
    with reading(name, _PICTURE):
        first = _header(path)
        if not _is_format(first, "tiff"):
            return [0]
        limits.require_at_most(name, first.get_n_pages(), _MOST_PAGES, "pages")
        widths = [_header(path, page=page).width for page in range(first.get_n_pages())]
    return [page for page, width in enumerate(widths) if width == max(widths)]


def _load(name: str, path: Path, page: int, **options: Any) -> Any:
    """An image of one or three bands, none of which has been decoded yet."""
    # Only the TIFF loader knows of pages.
    image = _header(path, page=page, **options) if page else _header(path, **options)
    if not _is_format(image, "jpeg", "png", "tiff"):
        raise InputError(name, f"is not {_PICTURE}", "Give the microscope's own snapshot")
    if image.format not in ("uchar", "ushort"):
        raise InputError(name, f"has pixels of type {image.format}", "Save it with 8 or 16 bits")
    if image.get_typeof("orientation") and image.get("orientation") != 1:
        cause = "has an orientation tag, so viewers and its pixels disagree on where column 1 is"
        raise InputError(name, cause, "Save it upright, without the tag")
    limits.require_at_most(name, image.width * image.height, limits.PIXELS, "pixels")
    has_alpha = image.bands not in (1, 3)
    if has_alpha:
        return image[:3] if image.bands > 3 else image[0]
    return image


def _grey(pixels: Array) -> Array:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def read_small(name: str, path: Path, page: int = 0) -> Pixels:
    """A block, a crop or a template, shape (height, width)."""
    with reading(name, _PICTURE):
        image = _load(name, path, page)
        limits.require_at_most(name, image.width * image.height, limits.BLOCK_PIXELS, "pixels")
        pixels = _grey(image.numpy())
    stride = sample_stride(pixels.size)
    return Levels.of(pixels[::stride, ::stride]).to_8_bits(pixels)


def read_template(name: str, path: Path) -> Pixels:
    """A user's crop of one site, made square."""
    pixels = read_small(name, path)
    side = min(pixels.shape)
    if side < 32 or max(pixels.shape) > 1.25 * side or pixels.std() < 1:
        cause = f"is {pixels.shape[1]} x {pixels.shape[0]} px, or blank"
        raise InputError(
            name, cause, "Cut a square around one capture site, at the picture's scale"
        )
    top, left = (np.array(pixels.shape) - side) // 2
    return pixels[top : top + side, left : left + side]


def _write(pipe: BinaryIO, chunk: bytes) -> int:
    try:
        return pipe.write(chunk)
    except OSError:
        # The reader has left, and this tells libvips to stop.
        return -1


def _decode(image: Any, descriptor: int) -> None:
    with os.fdopen(descriptor, "wb", buffering=0) as pipe:
        target = pyvips.TargetCustom()
        target.on_write(lambda chunk: _write(pipe, chunk))
        image.rawsave_target(target)


def _wide_pipe() -> tuple[int, int]:
    """The usual pipe holds two rows of a chip, so that its two threads would mostly wake each other."""
    source, sink = os.pipe()
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return source, sink


def _strips(name: str, image: Any, n_rows: int) -> Iterator[Array]:
    """libvips streams the pixels through a pipe. Fetching region after region fragments the heap."""
    dtype = np.uint8 if image.format == "uchar" else np.uint16
    bands = (3,) if image.bands == 3 else ()
    source, sink = _wide_pipe()
    with reading(name, _PICTURE), ThreadPoolExecutor(1) as pool, os.fdopen(source, "rb") as pipe:
        decoding = pool.submit(_decode, image, sink)
        for top in range(0, image.height, n_rows):
            strip = np.empty((min(n_rows, image.height - top), image.width, *bands), dtype)
            if pipe.readinto(strip.data.cast("B")) < strip.nbytes:
                break
            yield _grey(strip)
        decoding.result()


@dataclass(frozen=True)
class Snapshot:
    """A whole chip's picture, of which only an overview, ``shrink`` times smaller, is in memory."""

    name: str
    path: Path
    page: int
    width: int
    height: int
    shrink: int
    overview: Pixels
    levels: Levels

    @staticmethod
    def open(name: str, path: Path, page: int = 0) -> "Snapshot":
        with reading(name, _PICTURE):
            image = _load(name, path, page)
            width, height = image.width, image.height
            shrink = 1
            while width * height > _OVERVIEW_PIXELS * shrink**2:
                shrink *= 2
            # A JPEG decodes at a fraction of its size in a fraction of the time.
            on_load = min(shrink, 8) if _is_format(image, "jpeg") else 1
            if on_load > 1:
                image = _load(name, path, page, shrink=on_load)
        rest = shrink // on_load
        stride = sample_stride(image.width * image.height)
        parts, samples = [], []
        for strip in _strips(name, image, _STRIP_ROWS):
            samples.append(strip[::stride, ::stride].copy())
            rows, columns = strip.shape[0] // rest, strip.shape[1] // rest
            if rows and columns:
                whole = strip[: rows * rest, : columns * rest]
                parts.append(cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA))
        levels = Levels.of(np.vstack(samples))
        overview = np.vstack([levels.to_8_bits(part) for part in parts])
        return Snapshot(name, path, page, width, height, shrink, overview, levels)

    def windows(
        self, corners: Sequence[tuple[int, int]], side: int
    ) -> Iterator[tuple[int, Pixels]]:
        """Each square at (x, y) with its index, in one pass. Off the picture lies plain ground."""
        waiting = dict(enumerate(corners))
        filling: dict[int, Array] = {}
        ground = np.median(self.overview[::16, ::16])
        top = 0
        for strip in _strips(self.name, _load(self.name, self.path, self.page), _STRIP_ROWS):
            bottom = top + len(strip)
            for i, (x, y) in list(waiting.items()):
                if y >= bottom and bottom < self.height:
                    continue
                if i not in filling:
                    filling[i] = np.full((side, side), ground, np.uint8)
                y0, y1 = max(y, top), min(y + side, bottom)
                x0, x1 = max(x, 0), min(x + side, self.width)
                if y0 < y1 and x0 < x1:
                    part = self.levels.to_8_bits(strip[y0 - top : y1 - top, x0:x1])
                    filling[i][y0 - y : y1 - y, x0 - x : x1 - x] = part
                if y + side <= bottom or bottom == self.height:
                    del waiting[i]
                    yield i, filling.pop(i)
            top = bottom
