"""The public files that the atlases learn from, with our mapping of their labels to the type tree.

atlas_sources.csv lists the files. atlas_labels.csv, which is model-labelled, gives each published
label its type: `A|B` for either of two, `A+B` for a profile that is the mean of both, `other A` for a
type under A that the tree lacks, and a blank for a label that is left out. Its ``also_for`` lends a
label's cells to the other species' atlas. A file is ``left_out_with`` the studies that it may pool, and
with those that test nuclei of its tissue.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import anndata
import pandas as pd

from cellsight.core.errors import InputError
from cellsight.core.gene_index import NOT_FOUND, gene_facts, look_up, name_keys
from cellsight.core.genes import identify
from cellsight.core.type_tree import reference_tree
from cellsight.models.annotator.tree.taxonomy import Taxonomy
from cellsight.training.annotator.references import Reference, load_profiles, load_reference
from cellsight.training.annotator.vocabulary import Meaning, Vocabulary, open_types

_OTHER = "other"
# Orthologues are taken to share their symbol, but for these markers: human, then mouse.
_RENAMED_ORTHOLOGUES = {
    "INS": "Ins2",
    "LYZ": "Lyz2",
    "CD8B": "Cd8b1",
    "HBB": "Hbb-bs",
    "HBA1": "Hba-a1",
    "HLA-DRA": "H2-Aa",
    "HLA-DRB1": "H2-Eb1",
    "HLA-DQB1": "H2-Ab1",
    "TF": "Trf",
}
# These follow the donor or the clone, and not the type: sex genes and antigen receptors' segments.
_NO_CLUE = r"(?i)(XIST|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|UTY|USP9Y|RPS4Y\d|(IG[HKL]|TR[AB])[VJ]\d.*)$"
# A gene that isn't protein-coding counts if this share of the files has it, as TRAC and IGKC do.
_COMMON_SHARE = 0.6
# Of one file's type, so that no large study drowns the others.
_MOST_CELLS = 1000


def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name(name), dtype=str, keep_default_na=False)


def source_table() -> pd.DataFrame:
    return _table("atlas_sources.csv").set_index("file", drop=False)


def label_table() -> pd.DataFrame:
    return _table("atlas_labels.csv")


@dataclass(frozen=True)
class Source:
    """One file's rows for one species' atlas, labelled by the ``type`` column of the mapping."""

    reference: Reference
    study: str
    # Blank for a file of the other species.
    tissues: tuple[str, ...]
    is_borrowed: bool
    # The studies whose test it would flatter: its own, those that it pools, and nuclei of its tissue.
    left_out_with: frozenset[str]


def published_labels(data: Path, row: pd.Series) -> pd.Series:
    """Each cell's label as its authors gave it, for a row of `source_table`."""
    cells = anndata.read_h5ad(data / row["file"], backed="r").obs
    if row["labels_file"]:
        cells = pd.read_csv(data / row["labels_file"], index_col="cell_id").reindex(cells.index)
    labels: pd.Series = cells["author_label"].astype(str)
    return labels


# Both atlases learn from many of the files.
@cache
def _load(data: Path, file: str) -> Reference:
    row = source_table().loc[file]
    assert isinstance(row, pd.Series)
    path = data / row["file"]
    if path.suffix == ".h5ad":
        reference = load_reference(path, published_labels(data, row), ignored=())
    else:
        reference = load_profiles(path, ignored=())
    if reference.digest != row["sha256"]:
        raise InputError(
            path, "differs from the file that atlas_sources.csv lists", "Fetch it again"
        )
    return replace(reference, name=row["file"], is_nuclei=bool(row["nuclei"]))


def _on_index_genes(reference: Reference, own_species: str, species: str) -> Reference:
    """Its features under the current names of ``species``' genes. Those with none aren't genes."""
    numbers = identify(reference.features, own_species).numbers
    if own_species != species:
        renamed = _RENAMED_ORTHOLOGUES | {b: a for a, b in _RENAMED_ORTHOLOGUES.items()}
        symbols = [renamed.get(symbol, symbol) for symbol in gene_facts(numbers)["symbol"]]
        numbers = look_up(f"{species}.current", name_keys(symbols))
    features = gene_facts(numbers).assign(is_gene=numbers != NOT_FOUND)
    return replace(reference, features=features)


def _mapped(reference: Reference, mapping: pd.DataFrame) -> Reference:
    """Under the mapping's types. A profile of several types is a row for each."""
    type_of = dict(zip(mapping["label"].str.strip(), mapping["type"].str.split("+"), strict=True))
    types = pd.Series(reference.labels).str.strip().map(type_of).dropna().explode()
    step = types.map(types.value_counts() // _MOST_CELLS + 1).to_numpy()
    types = types[types.groupby(types.to_numpy()).cumcount().to_numpy() % step == 0]
    rows = types.index.to_numpy()
    return replace(
        reference,
        counts=reference.counts[rows],
        cells=reference.cells.iloc[rows],
        labels=types.to_numpy(object),
        donors=reference.donors[rows],
    )


def load_sources(data: Path, species: str) -> list[Source]:
    labels = label_table()
    labels = labels[labels["type"] != ""]
    sources = []
    for file, row in source_table().iterrows():
        is_borrowed = row["species"] != species
        mapping = labels[labels["file"] == file]
        if is_borrowed:
            mapping = mapping[mapping["also_for"] == species]
        if mapping.empty:
            continue
        reference = _on_index_genes(_load(data, row["file"]), row["species"], species)
        tissues = () if is_borrowed else tuple(filter(None, row["tissues"].split("|")))
        related = frozenset(filter(None, [row["study"], *row["left_out_with"].split("|")]))
        mapped = _mapped(reference, mapping)
        sources.append(Source(mapped, row["study"], tissues, is_borrowed, related))
    return sources


def atlas_genes(sources: list[Source]) -> pd.DataFrame:
    """The genes that an atlas may draw: those which most pipelines count, in its own species' files."""
    tables = [source.reference.features for source in sources if not source.is_borrowed]
    listed = pd.concat([table[table["is_gene"]].drop_duplicates("symbol") for table in tables])
    n_files = listed["symbol"].map(listed["symbol"].value_counts())
    is_common = listed["is_coding"] | (n_files >= _COMMON_SHARE * len(tables))
    genes = listed[is_common & ~listed["symbol"].str.match(_NO_CLUE)].drop_duplicates("symbol")
    return genes.sort_values("symbol", ignore_index=True)[["symbol", "id"]]


def meaning_of(mapped: str) -> Meaning:
    parts = mapped.split("|")
    others = [part for part in parts if part.split(" ")[0] == _OTHER]
    return Meaning(
        types=tuple(part for part in parts if part not in others),
        other_under=tuple(part.removeprefix(_OTHER).strip() for part in others),
    )


def atlas_vocabulary(sources: list[Source]) -> Vocabulary:
    """The part of the type tree that these files teach. A type must be some label's only meaning."""
    meanings = {label: meaning_of(label) for s in sources for label in set(s.reference.labels)}
    tree = reference_tree().pruned([label for label in meanings if label in reference_tree()])
    opened = open_types(tree)

    def taught(name: str) -> str:
        """The type itself, or else its nearest ancestor in this tree."""
        return next((node for node in reversed(reference_tree().path(name)) if node in tree), "")

    within_tree = {
        label: Meaning(
            tuple(filter(None, map(taught, meaning.types))),
            tuple(name for name in meaning.other_under if name in opened),
        )
        for label, meaning in meanings.items()
    }
    return Vocabulary(Taxonomy(tree, tree.leaves, opened), within_tree)
