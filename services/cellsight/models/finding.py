"""Finds the bundle that a user's name for a model stands for."""

from pathlib import Path

from cellsight.core.errors import InputError
from cellsight.models.format import (
    BUILT_IN,
    MANIFEST,
    SELECTIONS,
    Bundle,
    M,
    built_in_names,
    is_celltypist_file,
    open_bundle,
    read_manifest_as,
)


def find_bundle(name_or_folder: str | Path) -> Path:
    """The folder of a model, which for a selection or a CellTypist file is made on the way.

    A bare built-in name wins over a folder of that name, which ``./name`` reaches.
    """
    if isinstance(name_or_folder, str) and name_or_folder in SELECTIONS:
        from cellsight.models.assembled import built_in_selection

        return built_in_selection(name_or_folder)
    if isinstance(name_or_folder, str) and name_or_folder in built_in_names():
        return BUILT_IN / name_or_folder
    if is_celltypist_file(name_or_folder):
        from cellsight.models.assembled import celltypist_bundle

        return celltypist_bundle(Path(name_or_folder).absolute())
    if not (Path(name_or_folder) / MANIFEST).is_file():
        raise InputError(
            name_or_folder,
            f"is neither a built-in model, a folder with a {MANIFEST} nor a .pkl file",
            f"Give one of {', '.join(built_in_names())}, a CellTypist model's file, or a folder "
            "that `cellsight train` or `cellsight models import` wrote",
        )
    return Path(name_or_folder)


def open_model(name_or_folder: str | Path, schema: type[M]) -> Bundle[M]:
    """Find and verify a bundle. One of another kind is refused under the name that the user gave."""
    folder = find_bundle(name_or_folder)
    read_manifest_as(folder, schema, name=name_or_folder)
    return open_bundle(folder, schema)
