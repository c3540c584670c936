"""A bundle is a folder with a manifest, ONNX networks and plain arrays. It holds no pickles."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveInt, StringConstraints

from cellsight.core.digests import file_digest
from cellsight.core.errors import InputError, reading

# Version 2 gave annotators a `method`, since there are now several kinds. Version 1 still opens.
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
BUILT_IN = Path(__file__).parent / "builtin"
# A network that takes batches of this size is small: its layers aren't worth sharing out.
_SMALL_NETWORK_BATCH = 64

# A file of the bundle's own, or of one of its members.
FileName = Annotated[str, StringConstraints(pattern=r"^(\w[\w.-]*/)?\w[\w.-]*$")]


@dataclass(frozen=True)
class Selection:
    """A built-in name that stands for another built-in model, which depends on the species."""

    description: str
    members: Mapping[str, str]
    tissue: str = ""


SELECTIONS = {
    "atlas": Selection(
        description="The human or the mouse atlas of common tissues, by the sample's species.",
        members={"human": "atlas-human", "mouse": "atlas-mouse"},
    ),
    "pbmc": Selection(
        description="The human atlas for blood. Cells of other tissues get a broad name or Unknown.",
        members={"human": "atlas-human"},
        tissue="blood",
    ),
}


class Manifest(BaseModel):
    """What every kind of bundle says about itself."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = FORMAT_VERSION
    kind: str
    name: str
    description: str
    preset: str
    seed: int
    classes: list[str]
    networks: Annotated[list[FileName], Field(min_length=1)]
    batch_size: PositiveInt
    training_data: list[dict[str, JsonValue]]
    scores: dict[str, JsonValue] = {}
    files: dict[FileName, str] = {}

    @property
    def network_input(self) -> str:
        """The name of what its networks take, which also says its type."""
        return "images" if self.kind == "annotator" else "crops"

    @property
    def large_network(self) -> bool:
        """Whether one row is work enough for several cores. Training says so by the batch size."""
        return self.batch_size < _SMALL_NETWORK_BATCH


M = TypeVar("M", bound=Manifest)


@dataclass(frozen=True)
class Bundle(Generic[M]):
    """A folder whose files match its manifest. The manifest's digest stands for them all."""

    folder: Path
    manifest: M
    digest: str


def built_in_names() -> list[str]:
    folders = (manifest.parent.name for manifest in BUILT_IN.glob(f"*/{MANIFEST}"))
    return sorted({*folders, *SELECTIONS})


def is_celltypist_file(name_or_path: str | Path) -> bool:
    return Path(name_or_path).suffix.lower() == ".pkl" and Path(name_or_path).is_file()


def read_manifest(folder: Path) -> dict[str, Any]:
    with reading(folder / MANIFEST, "a bundle's manifest"):
        fields: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        version = int(fields["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(
            folder,
            f"has bundle format {version}, and this cellsight reads up to {FORMAT_VERSION}",
            "Upgrade cellsight",
        )
    return fields


def read_manifest_as(folder: Path, schema: type[M], *, name: str | Path = "") -> M:
    """The manifest of a bundle of the kind that ``schema`` describes. Errors call it ``name``, if given."""
    fields = read_manifest(folder)
    wanted = schema.model_fields["kind"].default
    if fields.get("kind") != wanted:
        raise InputError(
            name or folder,
            f"is a model of kind '{fields.get('kind')}', not '{wanted}'",
            "`cellsight models list` shows each built-in model's kind",
        )
    with reading(folder / MANIFEST, "a bundle's manifest"):
        return schema.model_validate(fields)


def open_bundle(folder: Path, schema: type[M]) -> Bundle[M]:
    """Read a bundle's manifest, and verify each of its files."""
    manifest = read_manifest_as(folder, schema)
    for name in dict.fromkeys([*manifest.networks, *manifest.files]):
        if not (folder / name).is_file() or file_digest(folder / name) != manifest.files.get(name):
            raise InputError(
                folder / name, "is missing or differs from its manifest", "Copy the bundle again"
            )
    return Bundle(folder.resolve(), manifest, file_digest(folder / MANIFEST))


def require_unused(folder: Path) -> None:
    """A model can take hours to train again, so none is ever overwritten."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(folder, "already exists", "Give --out a new or empty folder")


def write_bundle(folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> None:
    """The folder appears whole or not at all."""
    require_unused(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".bundle-") as scratch:
        staged = Path(scratch) / "bundle"
        staged.mkdir()
        for name, content in files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_bytes(content)
        digests = {name: file_digest(staged / name) for name in sorted(files)}
        complete = manifest.model_copy(update={"files": digests})
        (staged / MANIFEST).write_text(complete.model_dump_json(indent=2) + "\n", encoding="utf-8")
        if folder.exists():
            folder.rmdir()
        shutil.move(staged, folder)


def record_scores(folder: Path, scores: Mapping[str, JsonValue], description: str) -> None:
    """Add what was measured on a new bundle to its manifest, before anyone has used it."""
    fields = read_manifest(folder)
    fields |= {"description": description, "scores": fields["scores"] | dict(scores)}
    (folder / MANIFEST).write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")
