"""Cell Ranger's folders as wholes: the samples of `multi` and `aggr`, the chemistry and the probes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from cellsight.core.errors import InputError, reading
from cellsight.ingest.counts.features import IS_PROBED
from cellsight.ingest.counts.matrix import Matrix
from cellsight.ingest.counts.matrix_folders import SampleFiles, sample_files
from cellsight.runs.sheets import column_key, read_sheet, with_numbers

_PER_SAMPLE = "per_sample_outs"
# On-chip multiplexing gives each of four samples a quarter of a lane's droplets.
_ON_CHIP = re.compile(r"\b(OCM|OH)\b")
_SAMPLES_ON_CHIP = 4
# Flex has a sample's probe barcode after the droplet's 16 bases.
_WITH_PROBE_BARCODE = re.compile(r"[ACGT]{24}")
# Before version 6, `aggr` had library_id.
_SAMPLE_TITLES = {"sample_id", "library_id"}
_PATH_TITLES = ("molecule_h5", "sample_outs")


@dataclass(frozen=True)
class Multi:
    """The output of `cellranger multi`: each sample's files, and the raw matrix of them all."""

    samples: dict[str, SampleFiles]
    pooled_raw: list[Path]


def find_multi(name: str, files: list[Path], folder: Path) -> Multi | None:
    """None unless ``files`` are of one run of `multi`, whose samples are in ``per_sample_outs``."""
    by_sample = defaultdict(list)
    for file in files:
        parts = (name, *file.relative_to(folder).parts[:-1])
        if _PER_SAMPLE in parts[:-1]:
            by_sample[folder.joinpath(*parts[1 : parts.index(_PER_SAMPLE) + 2])].append(file)
    parents = {own.parent for own in by_sample}
    if len(parents) != 1:
        return None
    per_sample = parents.pop()
    others = [file for file in files if not file.is_relative_to(per_sample)]
    # Up to version 9, the pooled matrices are in multi/count. From version 10 they are in outs.
    pooled = re.compile(r"(multi/count/)?(raw|filtered)_feature_bc_matrix\b")
    outs = per_sample.parent
    if not all(
        f.is_relative_to(outs) and pooled.match(f.relative_to(outs).as_posix()) for f in others
    ):
        return None
    raw = [file for file in others if "raw_feature_bc_matrix" in file.relative_to(outs).as_posix()]
    samples = {own.name: sample_files(found, own) for own, found in sorted(by_sample.items())}
    for sample, own in samples.items():
        if len(own.counts) > 1:
            cause = f"holds several count matrices for its sample {sample}"
            raise InputError(name, cause, "Keep only what Cell Ranger wrote, or give one file")
    return Multi(samples, sample_files(raw, outs).counts if raw else [])


def has_own_droplets(matrix: Matrix) -> bool:
    """Whether a sample of `multi` shares no barcode's doublets or soup with the other samples."""
    has_probe_barcodes = any(map(_WITH_PROBE_BARCODE.match, matrix.barcodes[:1].tolist()))
    return has_probe_barcodes or bool(_ON_CHIP.search(matrix.capture.chemistry))


def _stacked_chunks(matrices: list[Matrix], n_rows: int) -> Iterator[sparse.csr_array]:
    for matrix in matrices:
        yield from matrix.chunks(n_rows)


def pooled(name: str, samples: Mapping[str, Matrix]) -> Matrix:
    """The cells of all samples of `multi`, each with its sample and its lane."""
    matrices = list(samples.values())
    first = max(matrices, key=lambda matrix: len(matrix.barcodes))
    capture = first.capture
    if _ON_CHIP.search(capture.chemistry) and capture.doublets_per_thousand:
        rate = _SAMPLES_ON_CHIP * capture.doublets_per_thousand
        capture = replace(capture, doublets_per_thousand=rate)
    if len(samples) == 1:
        return replace(first, capture=capture)
    if not all(matrix.features.index.equals(first.features.index) for matrix in matrices):
        cause = "has samples with different features, which one run of Cell Ranger never has"
        raise InputError(name, cause, "List the samples' folders in a sample sheet")
    sample = np.repeat(list(samples), [len(matrix.barcodes) for matrix in matrices])
    is_one_lane = not has_own_droplets(first)
    return replace(
        first,
        barcodes=np.concatenate([matrix.barcodes for matrix in matrices]),
        chunks=lambda n_rows: _stacked_chunks(matrices, n_rows),
        origins=pd.DataFrame({"sample": sample, "lane": "" if is_one_lane else sample}),
        capture=replace(capture, demultiplexed=is_one_lane),
    )


def beside(file: Path, folder: Path, name: str) -> Path | None:
    """The file of that name in the nearest folder over ``file``, up to the user's ``folder``."""
    candidates = (parent / name for parent in file.parents if parent.is_relative_to(folder))
    return next((path for path in candidates if path.is_file()), None)


def with_aggregation(name: str, matrix: Matrix, file: Path, folder: Path) -> Matrix:
    """With the samples of `aggr`, which gives the barcodes of its table's first row ``-1``, and so on."""
    path = beside(file, folder, "aggregation.csv")
    if path is None:
        return matrix
    shown = f"{name} ({path.name})"
    table = read_sheet(shown, path, lambda keys: bool(_SAMPLE_TITLES & set(keys)), "sample_id")
    titles = {column_key(title): title for title in table}
    suffixes = np.strings.lstrip(np.strings.lstrip(matrix.barcodes, "ACGTN"), "-")
    rows = pd.Index([str(row + 1) for row in range(len(table))]).get_indexer(suffixes.tolist())
    if (rows < 0).any():
        cause = f"has no row for the barcode {matrix.barcodes[rows.argmin()]}"
        raise InputError(shown, cause, "Restore the table that Cell Ranger wrote, or remove it")
    samples = table.pop(titles[max(_SAMPLE_TITLES & set(titles))]).to_numpy()[rows]
    columns = table.drop(columns=[titles[key] for key in _PATH_TITLES if key in titles])
    return replace(
        matrix,
        origins=pd.DataFrame({"sample": samples, "lane": samples if len(table) > 1 else ""}),
        attributes=with_numbers(columns).iloc[rows].reset_index(drop=True),
    )


def with_probe_set(name: str, matrix: Matrix, file: Path, folder: Path) -> Matrix:
    """Marks the genes that Flex's ``probe_set.csv`` has a probe for, unless the matrix says so itself."""
    path = beside(file, folder, "probe_set.csv")
    if path is None or IS_PROBED in matrix.features or "id" not in matrix.features:
        return matrix
    with reading(f"{name} ({path.name})", "a probe set"):
        probes = pd.read_csv(path, comment="#", dtype=str, usecols=["gene_id", "included"])
    probed = probes["gene_id"][probes["included"].str.upper() == "TRUE"]
    is_probed = matrix.features["id"].isin(probed)
    return replace(matrix, features=matrix.features.assign(**{IS_PROBED: is_probed.to_numpy()}))
