"""Finds the count matrix in a tool's output folder or a download from GEO.

A path is read as a sample's name followed by the names that tools give. Only the second part is
matched against anything, so a sample may have any name.
"""

import re
import shlex
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from cellsight.core.errors import InputError
from cellsight.ingest.counts.hdf5_files import holds_something_else
from cellsight.ingest.counts.matrix import Filtering, listed
from cellsight.runs.sources import source_files

_MATRIX = re.compile(r"\.(mtx|h5)(\.gz)?$", re.IGNORECASE)
_SINGLE_FILE = re.compile(r"\.(h5ad|loom)(\.gz)?$", re.IGNORECASE)
_R_FILE = re.compile(r"\.rds(\.gz)?$", re.IGNORECASE)
GEO_SAMPLE = re.compile(r"gsm\d+", re.IGNORECASE)
_TABLE = re.compile(r"\.(csv|tsv|txt|tab)(\.gz)?$", re.IGNORECASE)
# Cell Ranger's working files, and its matrices of anything but genes.
_NO_GENE_COUNTS = re.compile(
    r"/SC_\w+_CS/|molecule_info\.h5$|(raw|filtered)_(probe|peak|tf)_bc_matrix(\.h5|/[^/]+)$"
)
# The endings of paths that say whether a matrix is filtered: Cell Ranger's, Xenium's, STARsolo's,
# and those of Parse and kallisto|bustools.
_DECLARING_ENDING = re.compile(
    r"(/outs)?(/count)?(/|(?<![a-z]))(sample_)?"
    r"((?P<ranger>raw|(un)?filtered)_(feature_bc_matrix|gene_bc_matrices(_mex|_h5)?(/[^/]+(?=/))?)|"
    r"(?<=/)sample_feature_bc_matrix|cell_feature_matrix)"
    r"(\.h5|[-_./]matrix\.mtx)$|"
    r"/(gene|genefull\w*|velocyto|sj|transcript3p)/(?P<solo>raw|filtered)/[^/]+$|"
    r"/(dge|counts)_(?P<other>(un)?filtered)/[^/]+$"
)
# In any other path, what says no more than that the file is a matrix.
_PLAIN_ENDING = re.compile(
    r"((count_)?matrix|dge|uniqueandmult-\w+|(un)?spliced|ambiguous|cells_x_genes(\.\w+)?)?\.\w+$"
)
_STAGES = ("raw", "unfiltered", "filtered")
# Of one sample's matrices, users mean the one whose path ends so, the first mattering most.
# STARsolo's GeneFull counts introns too, as Cell Ranger does.
_PREFERRED_COUNTING = (
    r"/genefull_ex50pas/\w+/[^/]+$",
    r"/genefull_exonoverintron/\w+/[^/]+$",
    r"/genefull/\w+/[^/]+$",
    r"/gene/\w+/[^/]+$",
)
# Cell Ranger writes each matrix twice, and the .h5 is the faster to read.
_PREFERRED_FILE = (r"\.h5$", r"cells_x_genes\.mtx$", r"\.total\.mtx$", r"matrix\.mtx$")
# Cell Ranger 2 has a folder for each genome in these.
_FOLDER_OF_GENOMES = re.compile(r"gene_bc_matrices(_mex)?$")


@dataclass(frozen=True)
class SampleFiles:
    """One sample's matrix, and the raw one that it was filtered from, if that is there.

    Each is one file, or one for each genome.
    """

    counts: list[Path]
    raw: list[Path]


@dataclass(frozen=True)
class _Meaning:
    """``stage`` is raw, filtered or blank. It ``is_declared`` if a tool's own name says so."""

    sample: tuple[str, ...]
    stage: str
    is_declared: bool


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def _key(file: Path, folder: Path) -> str:
    return "/" + file.relative_to(folder).as_posix().lower().removesuffix(".gz")


def _meaning(key: str) -> _Meaning:
    if ending := _DECLARING_ENDING.search(key):
        word = ending["ranger"] or ending["solo"] or ending["other"]
        stage = "raw" if word in ("raw", "unfiltered") else "filtered"
        return _Meaning(tuple(re.findall(r"[^\W_]+", key[: ending.start()])), stage, True)
    words = re.findall(r"[^\W_]+", _PLAIN_ENDING.sub("", key))
    stage = words.pop() if words and words[-1] in _STAGES else ""
    return _Meaning(tuple(words), stage.replace("unfiltered", "raw"), False)


def filtering_of(path: str) -> Filtering:
    """What a matrix's path, from the name of the user's file or folder on, says about its rows."""
    meaning = _meaning("/" + path.lower().removesuffix(".gz"))
    if meaning.is_declared:
        return Filtering.RAW if meaning.stage == "raw" else Filtering.FILTERED
    is_hinted = meaning.stage == "raw" or not {"raw", "unfiltered"}.isdisjoint(meaning.sample)
    return Filtering.HINTED if is_hinted else Filtering.UNKNOWN


def _is_of_one_genome(file: Path) -> bool:
    return bool(_FOLDER_OF_GENOMES.search(file.parent.parent.name))


def _preferred(files: list[Path], folder: Path, endings: tuple[str, ...]) -> list[Path]:
    for ending in endings:
        files = [file for file in files if re.search(ending, _key(file, folder))] or files
    return files


def sample_files(files: list[Path], folder: Path) -> SampleFiles:
    """Which of one sample's matrices are meant. There may still be several."""
    files = _preferred(files, folder, _PREFERRED_COUNTING)
    filtered = [file for file in files if _meaning(_key(file, folder)).stage == "filtered"]
    raw = [file for file in files if _meaning(_key(file, folder)).stage == "raw"]
    counts = _preferred(filtered or files, folder, _PREFERRED_FILE)
    raw = _preferred(raw, folder, _PREFERRED_FILE)
    return SampleFiles(counts, raw if filtered and _is_one_matrix(raw) else [])


def _is_one_matrix(files: list[Path]) -> bool:
    return len(files) == 1 or all(map(_is_of_one_genome, files))


def _paths_to_paste(files: list[Path], folder: Path, shown_as: Path) -> str:
    """A Matrix Market file is given by its folder, if it is alone there."""
    paths = []
    for file in files:
        is_alone = sum(other.parent == file.parent for other in files) == 1
        given = (
            file.parent if ".mtx" in file.suffixes and is_alone and file.parent != folder else file
        )
        paths.append(shlex.quote(str(shown_as / given.relative_to(folder))))
    return listed(paths)


def matrix_files(name: str, folder: Path, shown_as: Path) -> list[Path]:
    """Every file of the folder that may hold counts of genes."""
    files = source_files(folder)
    found = [
        file
        for file in files
        if _MATRIX.search(file.name)
        and not _NO_GENE_COUNTS.search(f"/{file.relative_to(folder).as_posix()}")
        and not holds_something_else(file)
    ]
    single_files = [file for file in files if _SINGLE_FILE.search(file.name)]
    # R saves anything so, which makes it the last resort.
    single_files = single_files or [file for file in files if _R_FILE.search(file.name)]
    # Beside a tool's matrix, such a file is a later copy of it, unless GEO numbers it as another sample.
    numbers = {number for file in found for number in GEO_SAMPLE.findall(file.name)}
    of_others = [f for f in single_files if set(GEO_SAMPLE.findall(f.name)) - numbers]
    found += of_others if found else single_files
    if not found:
        tables = [file for file in files if _TABLE.search(file.name)]
        remedy = "Give a tool's output folder, or a single file"
        if tables:
            paths = _paths_to_paste(tables, folder, shown_as)
            remedy = f"If one of {paths} has the counts, give that table"
        raise InputError(name, "holds no count matrix", remedy)
    return found


def one_sample(name: str, files: list[Path], folder: Path, shown_as: Path) -> SampleFiles:
    """The gene counts among ``files``, which must all be of one sample."""
    by_sample = defaultdict(list)
    for file in files:
        by_sample[_meaning(_key(file, folder)).sample].append(file)
    samples = [sample_files(own, folder) for own in by_sample.values()]
    if len(samples) == 1 and _is_one_matrix(samples[0].counts):
        return samples[0]
    cause = f"holds {len(samples)} samples" if len(samples) > 1 else "holds several count matrices"
    paths = _paths_to_paste([file for own in samples for file in own.counts], folder, shown_as)
    remedy = f"Give one of {paths} alone, or list them in a sample sheet"
    raise InputError(name, cause, remedy)
