"""Studies in which only the depth, the soup or the mix of cells differs, and what they report."""

from unittest import mock

import numpy as np
from scipy import sparse

from benchmarks.common import target
from benchmarks.study_common import (
    BLOOD,
    DONORS,
    INTERFERON,
    LIVER,
    PANCREAS,
    SEEDS,
    WITH_ALL_GENES,
    compared,
    named,
    short,
    significant,
    thinned,
    two_arms,
)
from cellsight.analysis import composition, differential

# The authors' labels of the subtype that each study loses.
_SUBTYPES = {
    BLOOD: "CD8 T",
    PANCREAS: "alpha",
    LIVER: "Non_Classicial_Mon_FCGR3A",
    DONORS: "FCGR3A+ Monocytes",
}


def _shallow(cells, rng):
    cells.X = thinned(cells.X, 0.4, rng)
    return cells


def depth():
    """One arm has 40% of the depth."""
    with_findings, without_allowance = [], []
    for study in (*WITH_ALL_GENES, DONORS):
        for seed in SEEDS:
            cells = two_arms(study, _shallow, seed)
            shares = significant(compared(cells, expression=False).composition)
            with_findings.append(len(shares) > 0)
            if len(shares):
                print("      ", short(study), seed, shares[["cell_type", "ratio"]].values.tolist())
            with mock.patch.object(composition, "DEPTH_DRIFT", 0):
                plain = compared(cells, expression=False).composition
            without_allowance.append(len(significant(plain)) > 0)
        n_genes = len(significant(compared(cells).differential))
        print(f"       {short(study)}, significant genes in the last of them: {n_genes}")
    print(f"       without the allowance for depth: {sum(without_allowance)} studies")
    what = f"of {len(with_findings)} studies, the share with any significant share"
    target(what, np.mean(with_findings), most=0.1)


def _with_soup(cells, profile, sizes, rng):
    """Add about ``sizes`` (cells,) counts from the ``profile`` (genes,)."""
    rows = np.repeat(np.arange(cells.n_obs), rng.poisson(sizes))
    genes = rng.choice(cells.n_vars, len(rows), p=profile / profile.sum())
    cells.X += sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, genes)), cells.shape)
    return cells


def _even_soup(cells, rng):
    """A tenth of each cell's counts gives way to the mean of all cells."""
    profile, sizes = cells.X.sum(axis=0, dtype=float).A1, cells.X.sum(axis=1).A1
    cells.X = thinned(cells.X, 0.9, rng)
    return _with_soup(cells, profile, sizes / 10, rng)


def _uneven_soup(cells, rng):
    """Every droplet gains a tenth of the mean cell's counts, from types that burst unequally."""
    labels = cells.obs["author_label"].cat.codes.to_numpy()
    profile = rng.lognormal(0, 1, labels.max() + 1)[labels] @ cells.X
    return _with_soup(cells, profile, np.full(cells.n_obs, cells.X.sum() / cells.n_obs / 10), rng)


def _unguarded(cells):
    def explains_nothing(found, *_):
        return np.zeros(len(found)), np.zeros(len(found), bool)

    with mock.patch.object(differential, "by_ambient_rna", explains_nothing):
        return compared(cells)


def _false_genes(study, soup):
    studies = [two_arms(study, soup, seed) for seed in SEEDS]
    analyses = [compared(cells) for cells in studies]
    numbers = [len(significant(analysis.differential)) for analysis in analyses]
    shares = analyses[0].samples.groupby("arm")["ambient_share"].mean().round(3).tolist()
    unguarded = len(significant(_unguarded(studies[0]).differential))
    print(f"       {short(study)}: {numbers}; the first unguarded {unguarded}; shares {shares}")
    return numbers


def ambient():
    """One arm has a tenth more ambient RNA, and the guard leaves a real response alone."""
    most = max(max(_false_genes(study, _even_soup)) for study in WITH_ALL_GENES)
    target("the most false genes in a study with all genes", most, most=10)
    _false_genes(DONORS, _even_soup)

    cells = named(INTERFERON)
    cells = cells.assign(arm=np.where(cells.table["condition"] == "stim", "b", "a"))
    guarded, unguarded = (
        set(significant(analysis.differential)[["cell_type", "gene"]].itertuples(index=False))
        for analysis in (compared(cells), _unguarded(cells))
    )
    kept = len(guarded & unguarded) / len(unguarded)
    target(f"of {len(unguarded)} interferon hits, the share kept", kept, least=0.95)


def uneven_ambient():
    """The soup is unlike the mean of the cells, and small cells get as much of it as large ones."""
    for study in WITH_ALL_GENES:
        _false_genes(study, _uneven_soup)


def _without_subtype(cells, rng):
    is_subtype = cells.obs["author_label"].isin(_SUBTYPES.values()).to_numpy()
    return cells[~is_subtype | (rng.random(cells.n_obs) < 1 / 3)].copy()


def mix():
    """One arm loses two thirds of one subtype, as its authors labelled it."""
    most = 0
    for study, subtype in _SUBTYPES.items():
        found = [
            significant(compared(two_arms(study, _without_subtype, seed)).differential)
            for seed in SEEDS
        ]
        by_type = [genes["cell_type"].value_counts().to_dict() for genes in found]
        print(f"       {short(study)} without {subtype}: {by_type}", flush=True)
        most = max(most, *map(len, found))
    target("the most significant genes in a study, lineages included", most, most=5)
