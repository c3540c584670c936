"""Cuts the tree of types once for a run or a study, and gives each named cell its population."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellsight.core.arrays import Array, Bools, Floats, Ints
from cellsight.core.type_tree import reference_tree
from cellsight.models.annotator.card import ModelCard
from cellsight.runs.artifacts.cells import PASS
from cellsight.runs.populations import Ancestry, chances_of, other

# A type is parted into its subtypes if less than this share of its cells have no finer name.
_MOST_STOPPING = 0.6
# A cell fits some types if they hold this share of the chance that its own name is right.
_LEAST_FIT = 0.5


@dataclass(frozen=True)
class _Evidence:
    """Holds what the model thought of the cells, beyond their names."""

    ancestry: Ancestry
    card: ModelCard | None
    # (cells, classes), and None where the cells share no model.
    probabilities: Floats | None
    best_guess: Array
    name_confidence: Floats

    def fits(self, rows: Ints, names: list[str]) -> Floats:
        """Give (rows, names) the part of each cell's chance that each of ``names`` holds."""
        if self.card is None or self.probabilities is None:
            codes, guesses = pd.factorize(self.best_guess[rows])
            return np.asarray(self.ancestry.under(list(guesses), names)[codes], float)
        chances = chances_of(names, self.probabilities[rows], self.card.classes, self.ancestry)
        return chances / np.maximum(self.name_confidence[rows, None], 1e-6)


def _parted_types(
    rows_of: dict[str, Ints], is_passing: Bools, by_person: Bools, evidence: _Evidence
) -> set[str]:
    """Find the types that give way to their subtypes. ``rows_of`` has the cells of each name."""
    ancestry = evidence.ancestry
    n_finer: Counter[str] = Counter()
    for name, rows in rows_of.items():
        n_finer.update(dict.fromkeys(ancestry.path(name)[:-1], int(is_passing[rows].sum())))

    parted = {""}
    for name, parent in ancestry.parents.items():
        if parent not in parted or not n_finer[name]:
            continue
        own = rows_of.get(name, np.empty(0, int))
        own = own[is_passing[own]]
        # A cell of an untaught type, such as a tumour's, isn't in doubt between the subtypes.
        stops = by_person[own] | (evidence.fits(own, [name])[:, 0] >= _LEAST_FIT)
        if stops.sum() < _MOST_STOPPING * (len(own) + n_finer[name]):
            parted.add(name)
    return parted


def _likeliest(name: str, rows: Ints, cut: list[str], evidence: _Evidence) -> Array:
    """Give each cell that is only known to be ``name`` a population of the ``cut`` under it."""
    finer = [population for population in cut if name in evidence.ancestry.path(population)]
    if not finer:
        return np.full(len(rows), other(name), object)
    fits = evidence.fits(rows, finer)
    likeliest = np.array(finer, object)[fits.argmax(axis=1)]
    return np.where(fits.sum(axis=1) >= _LEAST_FIT, likeliest, other(name))


def _ontology_ids(
    cells: pd.DataFrame, populations: Array, card: ModelCard | None, ancestry: Ancestry
) -> "pd.Series[str]":
    known = {kind.name: kind.ontology_id for kind in (card.types if card else reference_tree())}
    named = cells.drop_duplicates("cell_type")
    known |= dict(zip(named["cell_type"], named["cell_ontology_id"], strict=True))
    ids = {name: known.get(ancestry.type_of(name), "") for name in pd.unique(populations)}
    return pd.Series(populations, cells.index).map(ids)


def with_populations(
    cells: pd.DataFrame, probabilities: Floats | None, card: ModelCard | None
) -> pd.DataFrame:
    """Return ``cells`` with ``population`` and ``population_ontology_id`` set.

    ``cells`` has ``qc``, ``cell_type``, ``cell_ontology_id``, ``cell_type_confidence``,
    ``best_guess`` and ``corrected_by``. ``probabilities`` is (cells, the card's classes), with NaN
    where a row has none. Without them, a cell's best guess stands for its probabilities.

    Unknown stays Unknown, and a name that a person gave stays as it is.
    """
    ancestry = Ancestry.of(card)
    evidence = _Evidence(
        ancestry,
        card,
        probabilities,
        cells["best_guess"].to_numpy(),
        cells["cell_type_confidence"].fillna(1).to_numpy(float),
    )
    by_person = (cells["corrected_by"] != "").to_numpy()
    rows_of = {str(name): rows for name, rows in cells.groupby("cell_type").indices.items() if name}
    parted = _parted_types(rows_of, (cells["qc"] == PASS).to_numpy(), by_person, evidence)

    # A name belongs to the highest type on its path that isn't parted.
    on_cut = {
        name: next(step for step in ancestry.path(name) if step not in parted)
        for name in rows_of
        if name not in parted
    }
    cut = ancestry.in_order(on_cut.values())
    populations = cells["cell_type"].to_numpy(object, copy=True)
    for name, rows in rows_of.items():
        by_model = rows[~by_person[rows]]
        populations[by_model] = on_cut.get(name) or _likeliest(name, by_model, cut, evidence)
    ids = _ontology_ids(cells, populations, card, ancestry)
    return cells.assign(population=populations, population_ontology_id=ids)
