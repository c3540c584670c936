"""A cell type's colour, which follows from its lineage and so is the same in every report."""

import colorsys
import zlib
from functools import cache

from cellsight.core import ontology
from cellsight.core.type_tree import reference_tree

# Chosen by eye, so that lineages that share a tissue differ. Every other type of the tree is a shade
# of the nearest of these above it.
_LINEAGE_COLOURS = {
    "Hematopoietic": "#7d8aa5",
    "T": "#4f93b8",
    "CD4 T": "#1565b8",
    "CD8 T": "#3fc1d9",
    "NK": "#6a3fa8",
    "ILC": "#b39ddb",
    "B lineage": "#4d9a5b",
    "B": "#0b9a6d",
    "Plasma": "#8fc43f",
    "Mononuclear phagocyte": "#c78a4e",
    "CD14 Mono": "#f0a000",
    "CD16 Mono": "#cf4f10",
    "Macrophage": "#96602a",
    "DC": "#d873ac",
    "Granulocyte": "#d9c42b",
    "Eosinophil": "#e58fb0",
    "Mast": "#7a7d1f",
    "HSPC": "#2b2d6e",
    "Erythroid": "#d62f3c",
    "Platelet": "#7d1f4b",
    "Endothelial": "#b02a5b",
    "Connective tissue": "#9a9a3a",
    "Mural": "#5c6b2b",
    "Cardiomyocyte": "#e0624c",
    "Skeletal muscle": "#b5503a",
    "Epithelial": "#22a39a",
    "Hepatocyte": "#c2913a",
    "Acinar": "#3f9e45",
    "Alveolar epithelial": "#e8845e",
    "Intestinal epithelial": "#e07a5f",
    "Kidney epithelial": "#55a868",
    "Endocrine": "#9b59c9",
    "Thyroid follicular": "#7a86d6",
    "Adrenocortical": "#c9a227",
    "Retinal pigment epithelial": "#6d4c41",
    "Trophoblast": "#e0708f",
    "Neural": "#8577c2",
    "Neuron": "#5a5fd0",
    "Glia": "#3aa876",
    "Melanocyte": "#4e342e",
    "Male germ": "#c257b3",
}
_OTHER_LINEAGES = "#a1887f"
# Of the colour wheel, from one end of a lineage's shades to the other.
_HUE_SPREAD = 0.13
_DARKEST = 0.27
_LIGHTEST = 0.76
# The steps of Roberts' R2 sequence, whose successive points lie far apart in a square.
_HUE_STEP = 0.7548777
_LIGHTNESS_STEP = 0.5698403


def _shade(colour: str, number: int) -> str:
    red, green, blue = (channel / 255 for channel in bytes.fromhex(colour.removeprefix("#")))
    hue, lightness, saturation = colorsys.rgb_to_hls(red, green, blue)
    hue += _HUE_SPREAD * ((0.5 + number * _HUE_STEP) % 1 - 0.5)
    span = _LIGHTEST - _DARKEST
    lightness = _DARKEST + (lightness - _DARKEST + span * number * _LIGHTNESS_STEP) % span
    channels = colorsys.hls_to_rgb(hue % 1, lightness, saturation)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


@cache
def _tree_colours() -> dict[str, str]:
    tree = reference_tree()
    colours = {}
    n_shades: dict[str, int] = {}
    for name in tree.names:
        lineages = [_LINEAGE_COLOURS[node] for node in tree.path(name) if node in _LINEAGE_COLOURS]
        colour = lineages[-1] if lineages else _OTHER_LINEAGES
        if name not in _LINEAGE_COLOURS:
            n_shades[colour] = n_shades.get(colour, 0) + 1
            colour = _shade(colour, n_shades[colour])
        colours[name] = colour
    return colours


def type_colour(name: str, ontology_id: str) -> str | None:
    """Return None for a type of no known lineage, which the page colours by its name alone."""
    tree = reference_tree()
    if name in tree:
        return _tree_colours()[name]
    if not ontology_id:
        return None
    above = [node.name for node in tree if ontology.is_a(ontology_id, node.ontology_id)]
    if not above:
        return None
    nearest = max(above, key=lambda node: len(tree.path(node)))
    # Several of a model's labels may share an id, so the name picks the shade.
    return _shade(_tree_colours()[nearest], zlib.crc32(name.encode()))
