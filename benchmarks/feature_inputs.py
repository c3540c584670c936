"""An input for each feature, as the options of a run. All are simulated from real cells.

Their studies are ones that no other benchmark of speed uses. Each is made once.
"""

import anndata
import numpy as np
import pandas as pd

from benchmarks.common import WORK, many_cells
from benchmarks.inputs import save_seurat
from benchmarks.sheets import raw_hashed_lane, sheet_of
from cellsight.simulation.demo import demo_inputs
from tests.count_files import write_h5, write_trio
from tests.expression.hashed_lanes import barcodes

_N_DONORS = 8
_CHIP = 40, 20


def _with_barcodes(n_cells, study):
    cells = anndata.read_h5ad(many_cells(n_cells, study))
    # A few of so many random barcodes repeat.
    cells.obs_names = list(dict.fromkeys(barcodes(2 * n_cells)))[:n_cells]
    return cells


def nuclei(n_cells):
    return {"counts": many_cells(n_cells, "kanemaru2023_heart_nuclei")}


def hashed_lane(n_cells):
    counts, tags = raw_hashed_lane(n_cells, 15 * n_cells, "he2020_liver")
    return {"counts": counts, "tags": tags, "compare": "condition"}


def pooled_donors(n_cells):
    """vireo's calls for donors of two conditions, with their sex as a covariate."""
    folder = WORK / f"donors-{n_cells}"
    counts, calls, donors = folder / "lane.h5", folder / "donor_ids.tsv", folder / "donors.csv"
    if not donors.exists():
        cells = _with_barcodes(n_cells, "wu2021_breast_tumour")
        write_h5(counts, {"matrix": cells})
        names = [f"donor{number}" for number in range(_N_DONORS)]
        # The seed that picked the cells would sort them into donors by type.
        called = np.random.default_rng(1).choice([*names, "doublet"], n_cells)
        table = pd.DataFrame({"cell": cells.obs_names, "donor_id": called, "prob_max": 1.0})
        table.to_csv(calls, sep="\t", index=False)
        about = {"condition": list("aaaabbbb"), "sex": list("fmfmfmfm")}
        pd.DataFrame({"tag": names, "sample": names, **about}).to_csv(donors, index=False)
    comparison = {"compare": "condition", "covariates": "sex"}
    return {"counts": counts, "assignments": calls, "tags": donors, **comparison}


def multi_folder(n_cells):
    """Cell Ranger multi's four samples of one mouse lane."""
    outs = WORK / f"multi-{n_cells}" / "outs"
    name = "per_sample_outs/s{}/count/sample_filtered_feature_bc_matrix.h5"
    if not (outs / name.format(3)).exists():
        cells = _with_barcodes(n_cells, "mouse_mca_gut")
        for number in range(4):
            write_h5(outs / name.format(number), {"matrix": cells[number::4].copy()})
    return {"counts": outs}


def seurat_object(n_cells):
    folder = WORK / f"seurat-{n_cells}"
    saved = folder.with_suffix(".rds")
    if not saved.exists():
        cells = _with_barcodes(n_cells, "vangalen2019_marrow")
        # Seurat would turn the underscores into dashes, and so repeat some names.
        cells = cells[:, ~cells.var_names.str.contains("_")].copy()
        save_seurat(write_trio(folder, cells, genes="genes.tsv"), saved)
    return {"counts": saved}


def study(n_samples, n_cells):
    sheet, _ = sheet_of(n_samples, n_cells, "kang2018_8_donors_ctrl_stim")
    return {"samplesheet": sheet, "compare": "condition"}


def chips(n_chips):
    """A sheet of rendered chips at low magnification, with their counts."""
    sheet = WORK / f"chips-{n_chips}" / "sheet.csv"
    if not sheet.exists():
        rows = []
        for seed in range(1, n_chips + 1):
            folder = sheet.with_name(f"chip{seed}")
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in demo_inputs(_CHIP, seed).items():
                (folder / name).write_bytes(content)
            image, counts = next(folder.glob("*.jpg")), next(folder.glob("*demo.csv"))
            rows.append({"sample": folder.name, "image": image, "counts": counts})
        pd.DataFrame(rows).to_csv(sheet, index=False)
    return {"samplesheet": sheet}
