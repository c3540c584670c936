"""The pictures that a report embeds: each site's crop, and each type's mean gene image."""

import base64
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from cellsight.core.arrays import Floats, Pixels
from cellsight.models.annotator.card import ModelCard

_CROP_BYTES = 8_000_000
# JPEG quality and longest side, from the best picture to the smallest.
_CROP_ENCODINGS = ((90, 320), (75, 320), (55, 256), (45, 160), (35, 80), (20, 40))
_MOST_GENE_IMAGES = 27
_MARKERS_RINGED = 6
# In an image's 255 levels. It keeps a gene that is near zero in every type from lighting up.
_FAINTEST_PEAK = 25


def _data_url(ending: str, pixels: Pixels, *options: int) -> str:
    _, encoded = cv2.imencode(f".{ending}", pixels, options)
    return f"data:image/{ending};base64,{base64.b64encode(encoded.tobytes()).decode()}"


def crop_pictures(crops: Iterable[tuple[str, Pixels]], n_sites: int) -> dict[str, dict[str, Any]]:
    """Encode each square crop as a JPEG, at the best quality that keeps the whole report small."""
    pictures = {}
    for name, pixels in crops:
        for quality, longest in _CROP_ENCODINGS:
            side = min(len(pixels), longest)
            shown = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA).astype(np.uint8)
            options = cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1
            url = _data_url("jpeg", shown, *options)
            if len(url) < _CROP_BYTES / n_sites:
                break
        pictures[name] = {"url": url, "side": len(pixels)}
    return pictures


def _marker_places(card: ModelCard, cell_type: str) -> list[dict[str, Any]]:
    places = []
    for gene in card.markers.get(cell_type, [])[:_MARKERS_RINGED]:
        if gene in card.marker_pixels:
            row, column = divmod(card.marker_pixels[gene], card.side)
            places.append({"gene": gene, "row": row, "column": column})
    return places


def gene_images(card: ModelCard, means: Floats, present: Iterable[str]) -> list[dict[str, Any]]:
    """Draw the mean image of each type that is present, from ``means`` (classes, side, side)."""
    # A gene without counts is drawn at 1, to tell it from a pixel without a gene.
    levels = np.maximum(means - 1, 0)
    relative = levels / np.maximum(levels.max(axis=0), _FAINTEST_PEAK)
    images = []
    for cell_type in [name for name in present if name in card.classes][:_MOST_GENE_IMAGES]:
        shades = (255 * relative[card.classes.index(cell_type)] ** 2).astype(np.uint8)
        picture = cv2.applyColorMap(shades, cv2.COLORMAP_CIVIDIS).astype(np.uint8)
        images.append(
            {
                "type": cell_type,
                "url": _data_url("png", picture),
                "side": card.side,
                "markers": _marker_places(card, cell_type),
            }
        )
    return images
