"""Opens an annotator's bundle, of whichever kind."""

from functools import lru_cache
from importlib import import_module
from pathlib import Path

from cellsight.core.digests import file_digest
from cellsight.core.errors import InputError
from cellsight.models.annotator.manifest import AnnotatorManifest
from cellsight.models.annotator.protocol import UNKNOWN, Annotator
from cellsight.models.annotator.selection import Selected, SelectionManifest
from cellsight.models.finding import find_bundle
from cellsight.models.format import MANIFEST, open_bundle, read_manifest_as

__all__ = ["UNKNOWN", "AnnotatorManifest", "open_annotator"]

# Each is a package beside this file, whose module `annotator` has `load(folder) -> Annotator`.
_METHODS = ("flat", "tree", "celltypist")


def _load(folder: Path, method: str) -> Annotator:
    if method not in _METHODS:
        cause = f"is an annotator of the kind '{method}', which this cellsight doesn't know"
        raise InputError(folder, cause, "Upgrade cellsight")
    annotator: Annotator = import_module(f"{__package__}.{method}.annotator").load(folder)
    return annotator


# A run's many shards share one model, so remembering the last one is enough.
@lru_cache(maxsize=1)
def _open(folder: Path, manifest_digest: str, species: str) -> Annotator:
    method = read_manifest_as(folder, AnnotatorManifest).method
    if method != "selection":
        return _load(folder, method)
    selection = open_bundle(folder, SelectionManifest)
    member = folder / selection.manifest.member_for(species)
    return Selected(
        selection, _load(member, read_manifest_as(member, AnnotatorManifest).method), species
    )


def open_annotator(name_or_folder: str | Path, species: str = "") -> Annotator:
    """``species`` is the sample's, which picks the model where a name stands for several."""
    folder = find_bundle(name_or_folder).resolve()
    return _open(folder, file_digest(folder / MANIFEST), species)
