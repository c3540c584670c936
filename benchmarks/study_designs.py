"""Whether planted changes are found with few donors, and beside an unbalanced batch."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from benchmarks.common import target
from benchmarks.study_common import (
    BLOOD,
    DONORS,
    LIVER,
    PANCREAS,
    SEEDS,
    WITH_ALL_GENES,
    compared,
    named,
    short,
    significant,
    thinned,
)

# The authors' labels of the type that triples, and its row in composition.csv.
_TRIPLED = {
    BLOOD: ("B", "B"),
    DONORS: ("B cells", "B"),
    PANCREAS: ("beta", "Beta"),
    LIVER: ("LEC_FCN3", "Liver sinusoidal endothelial"),
}
_STUDIES_OF_SHARES = 25
_CELLS_A_SAMPLE = 1000
# The spread of the logarithm of each type's abundance, between donors and between their samples.
_OF_DONORS = 0.4
_OF_SAMPLES = 0.25


def _three_donors(cells, label, share_in_b, rng):
    """Draw six samples, in which ``label`` has about 15% of the cells in `a` and ``share_in_b`` in `b`."""
    codes, labels = cells.table["author_label"].factorize()
    is_changed = labels[codes] == label
    samples = []
    for donor in range(3):
        of_donor = rng.normal(0, _OF_DONORS, len(labels))
        for arm, share in (("a", 0.15), ("b", share_in_b)):
            weights = np.where(
                is_changed, share / is_changed.sum(), (1 - share) / (~is_changed).sum()
            )
            weights *= np.exp(of_donor + rng.normal(0, _OF_SAMPLES, len(labels)))[codes]
            drawn = rng.choice(len(cells), _CELLS_A_SAMPLE, p=weights / weights.sum())
            samples.append(cells[drawn].assign(arm=arm, donor=donor))
    return sum(samples[1:], samples[0])


def power():
    """Three paired donors, in whom a type of 15% triples, falls to a third or stays."""
    for change, share_in_b in (("tripled", 0.45), ("cut to a third", 0.05), ("unchanged", 0.15)):
        found = {}
        for study, (label, row) in _TRIPLED.items():
            cells = named(study)
            # Only the shares are compared, so a few genes will do.
            cells = replace(cells, counts=cells.counts[:, :50], genes=cells.genes[:50])
            hits = []
            for seed in range(_STUDIES_OF_SHARES):
                drawn = _three_donors(cells, label, share_in_b, np.random.default_rng(seed))
                rows = significant(compared(drawn, expression=False).composition)["cell_type"]
                hits.append(len(rows) > 0 if change == "unchanged" else row in set(rows))
            found[short(study)] = np.mean(hits)
        print(
            f"       {change}:", {study: float(share) for study, share in found.items()}, flush=True
        )
        if change == "unchanged":
            target(
                "no change, studies with any significant share",
                np.mean([*found.values()]),
                most=0.1,
            )
        else:
            target(f"{change}, studies that find it", np.mean([*found.values()]), least=0.9)


def _unbalanced(cells, rng):
    """Deal five donors a side, of whom four and one lie in the first batch, and plant the effects.

    The batch moves three genes in ten by up to twice, and each donor every gene by a little. The
    condition cuts one gene in twenty to 40% on one side or the other, and those are returned too.
    """
    n_genes = len(cells.genes)
    of_batch = np.where(rng.random((2, n_genes)) < 0.15, rng.uniform(0.5, 1, (2, n_genes)), 1)
    lowered_in = rng.choice(3, n_genes, p=[0.025, 0.025, 0.95])
    donors = rng.integers(10, size=len(cells))
    samples = []
    for donor, batch in enumerate([0, 0, 0, 0, 1, 0, 1, 1, 1, 1]):
        side = donor // 5
        kept = of_batch[batch] * np.where(lowered_in == side, 0.4, 1)
        kept *= np.minimum(rng.lognormal(-0.25, 0.12, n_genes), 1)
        own = cells[donors == donor].assign(arm="ab"[side], donor=donor, batch=batch)
        own = replace(own, counts=sparse.csr_array(thinned(own.counts, kept, rng)))
        samples.append(own.assign(n_counts=own.counts.sum(axis=1)))
    return sum(samples[1:], samples[0]), set(cells.genes["name"][lowered_in < 2])


def batch():
    """A batch that is unbalanced 4 to 1 is named as a covariate."""
    rates = []
    for study in WITH_ALL_GENES:
        numbers = []
        for seed in SEEDS:
            cells, changed = _unbalanced(named(study), np.random.default_rng(seed))
            genes = significant(compared(cells, covariates=("batch",)).differential)["gene"]
            numbers.append((int((~genes.isin(changed)).sum()), len(genes)))
        rates += [false / max(found, 1) for false, found in numbers]
        genes = significant(compared(cells).differential)["gene"]
        unnamed = f"{(~genes.isin(changed)).sum()} of {len(genes)}"
        print(f"       {short(study)}, false of found: {numbers}; the last, unnamed: {unnamed}")
    target("the mean false discovery rate", np.mean(rates), most=0.1)
