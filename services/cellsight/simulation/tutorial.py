"""The files that docs/tutorial.md works on: a study and a hashed lane in Cell Ranger's form, and a chip."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import io, sparse

from cellsight.core.arrays import Ints
from cellsight.models.format import require_unused
from cellsight.simulation.demo import demo_inputs, pbmc_profiles

GRID = (10, 8)
DONORS = ("anna", "ben", "cleo")
CELLS_PER_SAMPLE = 300
# The simulated treatment multiplies these genes' counts in every cell.
INDUCED_GENES = ("IFITM1", "IFITM2", "IFITM3", "ISG20", "IRF7")
INDUCED_FOLD = 4
# The spread of a gene's natural logarithm between donors, which a paired test must see past.
_DONOR_SPREAD = 0.15
CELLS_PER_TAG = 150
DOUBLETS_IN_LANE = 60
# A droplet's mean count of a tag that its cell carries, and of one that only floats about.
_OWN_TAG, _STRAY_TAG = 150, 6


def _samples(rng: Generator, n_cells: int) -> Iterator[tuple[dict[str, str], Ints]]:
    """Yields each sample's metadata, and its counts (cells, genes) around real cells' profiles."""
    profiles, genes, _ = pbmc_profiles()
    treatment = np.where(np.isin(genes, INDUCED_GENES), INDUCED_FOLD, 1.0)
    for donor in DONORS:
        own = rng.lognormal(0, _DONOR_SPREAD, len(genes))
        for condition, gains in (("control", own), ("treated", own * treatment)):
            chosen = rng.choice(len(profiles), n_cells, replace=False)
            metadata = {"sample": f"{donor}-{condition}", "donor": donor, "condition": condition}
            yield metadata, rng.poisson(profiles[chosen] * gains)


def _write_matrix_folder(folder: Path, counts: Ints, tags: list[str], rng: Generator) -> None:
    """``counts`` is (droplets, genes and then tags)."""
    _, genes, _ = pbmc_profiles()
    folder.mkdir(parents=True)
    bases = rng.choice(list("ACGT"), (len(counts), 16))
    barcodes = pd.Series(["".join(barcode) + "-1" for barcode in bases])
    kinds = ["Gene Expression"] * len(genes) + ["Antibody Capture"] * len(tags)
    features = pd.DataFrame({"id": genes + tags, "symbol": genes + tags, "kind": kinds})
    barcodes.to_csv(folder / "barcodes.tsv.gz", header=False, index=False)
    features.to_csv(folder / "features.tsv.gz", sep="\t", header=False, index=False)
    with gzip.open(folder / "matrix.mtx.gz", "wb", compresslevel=1) as file:
        io.mmwrite(file, sparse.coo_array(counts.T))


def _write_study(folder: Path, rng: Generator) -> None:
    rows = []
    for metadata, counts in _samples(rng, CELLS_PER_SAMPLE):
        name = metadata["sample"]
        _write_matrix_folder(folder / name, counts, [], rng)
        rows.append({"sample": name, "counts": name, **metadata})
    pd.DataFrame(rows).to_csv(folder / "samples.csv", index=False)


def _write_lane(folder: Path, rng: Generator) -> None:
    """Pools the same design in one lane, with a hashtag for each sample."""
    metadata, of_samples = zip(*_samples(rng, CELLS_PER_TAG), strict=True)
    tags = [f"HTO{number + 1}" for number in range(len(metadata))]
    carried = np.repeat(np.eye(len(tags), dtype=int), CELLS_PER_TAG, axis=0)
    cells = rng.permutation(np.hstack([np.vstack(of_samples), carried]))
    # The last cells join the first ones' droplets.
    droplets = cells[:-DOUBLETS_IN_LANE].copy()
    droplets[:DOUBLETS_IN_LANE] += cells[-DOUBLETS_IN_LANE:]
    genes, carried = np.hsplit(rng.permutation(droplets), [-len(tags)])

    tag_means = (carried * _OWN_TAG + _STRAY_TAG) * rng.lognormal(0, 0.3, carried.shape)
    _write_matrix_folder(folder / "pool", np.hstack([genes, rng.poisson(tag_means)]), tags, rng)
    pd.DataFrame(metadata, pd.Index(tags, name="tag")).to_csv(folder / "tags.csv")
    origins = [" + ".join(np.repeat([m["sample"] for m in metadata], row)) for row in carried]
    pd.Series(origins, name="samples").to_csv(folder / "truth.csv", index=False)


def write_tutorial_data(out: Path) -> None:
    require_unused(out)
    _write_study(out / "study", np.random.default_rng(0))
    _write_lane(out / "lane", np.random.default_rng(1))
    picture, counts, truth = demo_inputs(GRID).values()
    chip = out / "chip"
    chip.mkdir()
    (chip / "chip7.jpg").write_bytes(picture)
    (chip / "chip7.csv").write_bytes(counts)
    (chip / "truth.csv").write_bytes(truth)
