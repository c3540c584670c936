"""A sample's labels: each cell's name or why it has none, and calibrated confidences."""

from dataclasses import dataclass, fields, replace

import numpy as np

from cellsight.core.arrays import Array, Bools, Floats, Ints
from cellsight.core.notes import Notes
from cellsight.core.threads import side_by_side
from cellsight.models.annotator.novelty import ProfileFit
from cellsight.models.annotator.protocol import UNKNOWN, Labels
from cellsight.models.annotator.tree import profile_fit
from cellsight.models.annotator.tree.fitting import TreeFit
from cellsight.models.annotator.tree.malignancy import note_progenitors, note_unplaced
from cellsight.models.annotator.tree.manifest import TreeManifest
from cellsight.models.annotator.tree.naming import NO_NAME, Namer, Names
from cellsight.models.annotator.unknown import FITS_NO_TYPE, least_confident, note_scope

# Naming takes several arrays of (cells, nodes), which stay in the processor's cache at this size.
_BLOCK_CELLS = 2048
# A small droplet is a cell of a small type, and not debris, only if it fits at least this well.
_GOOD_FIT = 0.25
# A cell at the limit of misfit is of a known type at even odds, and each such step beyond the limit
# halves that chance. It is a policy.
_HALVING_MISFIT = 0.15
# A new tissue has familiar immune and stromal cells too, so this share of strangers is worth a word.
_MANY_STRANGERS = 0.15


@dataclass(frozen=True)
class Evidence:
    """What is known of each cell before it is named."""

    # Probabilities (cells, classes) and (cells, open types).
    of_classes: Floats
    of_open_types: Floats
    fit: ProfileFit
    # (cells,) the nearest of the plan's neighbourhoods, if it has any.
    neighbourhood: Ints

    def probabilities(self, rows: slice) -> Floats:
        return np.hstack([self.of_classes[rows], self.of_open_types[rows]])


def _names(namer: Namer, evidence: Evidence, plan: TreeFit) -> Names:
    n_cells = len(evidence.of_classes)
    nothing = namer.name(evidence.probabilities(slice(0)))
    empty = {field.name: getattr(nothing, field.name) for field in fields(Names)}
    arrays = {name: np.empty((n_cells, *a.shape[1:]), a.dtype) for name, a in empty.items()}

    def name_block(start: int) -> None:
        block = slice(start, start + _BLOCK_CELLS)
        around = None
        if plan.neighbourhoods:
            around = plan.neighbourhoods.probabilities[evidence.neighbourhood[block]]
        for name, values in vars(namer.name(evidence.probabilities(block), around)).items():
            arrays[name][block] = values

    with side_by_side() as pool:
        list(pool.map(name_block, range(0, n_cells, _BLOCK_CELLS)))
    return Names(**arrays)


def _without_refuted(
    names: Names, evidence: Evidence, plan: TreeFit, namer: Namer
) -> tuple[Names, Bools]:
    """Give a cell its leaf's parent where its neighbours' counts refute the leaf.

    The cells (cells,) whose leaf has no parent are marked. The probabilities stay, and so do the
    populations: a treatment that changes cells a lot must not seem to replace them.
    """
    if plan.neighbourhoods is None:
        return names, np.zeros(len(names.node), bool)
    classes, tree = namer.taxonomy.classes, namer.taxonomy.tree
    limit = namer.constants.most_unlikeness
    refuted = plan.neighbourhoods.refuted_classes(len(classes), limit)[evidence.neighbourhood]
    place = {name: node for node, name in enumerate(tree.names)}
    leaf = np.array([place[name] for name in classes])[refuted]
    parent = np.array([place.get(tree[name].parent, NO_NAME) for name in classes])[refuted]
    is_refuted = (refuted >= 0) & (names.node == leaf)
    broader = replace(names, node=np.where(is_refuted, parent, names.node))
    return broader, is_refuted & (parent == NO_NAME)


def _unknown_because(names: Names, misfits: Bools) -> Array:
    because = np.full(len(misfits), "", object)
    unnamed = names.node == NO_NAME
    because[unnamed] = "between types"
    because[misfits | (unnamed & (names.untaught > 0.5))] = FITS_NO_TYPE
    because[unnamed & (names.of_other_tissue > 0.5)] = "not of this tissue"
    return because


def _note_strangers(strangeness: Floats, model_name: str, notes: Notes) -> None:
    """``strangeness`` (cells,) is the chance that a cell is of none of the model's types."""
    out_of_scope = note_scope(strangeness > 0.5, model_name, notes)
    share = float(strangeness.mean()) if len(strangeness) else 0.0
    if share >= _MANY_STRANGERS and not out_of_scope:
        notes.warnings.append(
            f"About {share:.0%} of this sample's cells look like types that the model '{model_name}' "
            "lacks. They have a broad name or are Unknown, and their best_guess is only the nearest "
            "known type."
        )


def _misfits(misfit: Floats, evidence: Evidence, namer: Namer) -> Bools:
    """Which cells fit no profile, unless the network is sure that they are of a known lineage."""
    constants = namer.constants
    may_be_untaught = (
        evidence.of_open_types @ namer.taxonomy.is_stranger >= constants.least_untaught
    )
    return np.asarray((misfit > constants.most_misfit) & may_be_untaught)


def decide(
    evidence: Evidence,
    plan: TreeFit,
    namer: Namer,
    manifest: TreeManifest,
    passing: Bools,
    quota: float,
    notes: Notes,
) -> Labels:
    """A ``quota`` replaces the thresholds by the paper's rule: the least confident are Unknown."""
    constants = manifest.constants
    names, left_unnamed = _without_refuted(_names(namer, evidence, plan), evidence, plan, namer)
    misfit = profile_fit.misfit(evidence.fit, passing, len(manifest.classes), constants)
    misfits = _misfits(misfit, evidence, namer) | left_unnamed
    strangeness = np.where(misfits, 1, names.untaught + names.of_other_tissue)
    _note_strangers(strangeness[passing], manifest.name, notes)

    pooled = plan.neighbourhoods is not None
    calibration = manifest.calibration_with_neighbours if pooled else manifest.calibration
    probabilities = names.class_probabilities
    best_guess = np.array(manifest.classes, object)[probabilities.argmax(axis=1)]
    best_probability = probabilities.max(axis=1)
    # The network must choose among its outputs, and its choice says little where no profile fits.
    confidence = calibration.chance(best_probability)
    steps_beyond = np.maximum(misfit[misfits] - constants.most_misfit, 0) / _HALVING_MISFIT
    confidence[misfits] *= 0.5 ** (1 + steps_beyond)
    probabilities *= (confidence / np.maximum(best_probability, 1e-30))[:, None]

    cell_type = np.array(namer.taxonomy.tree.names, object)[names.node]
    type_confidence = calibration.chance(names.node_probability)
    because = _unknown_because(names, misfits)
    note_progenitors(names.node[passing], namer.taxonomy.tree, notes)
    if manifest.healthy_types_only:
        note_unplaced(cell_type[passing], because[passing], notes)
    is_small = np.array([kind.small_by_nature for kind in manifest.types])[names.node]
    small_by_nature = is_small & (because == "") & (misfit < _GOOD_FIT)
    if quota:
        cell_type = best_guess
        type_confidence = confidence
        because = least_confident(confidence, passing, quota)
    cell_type = np.where(because == "", cell_type, UNKNOWN)
    return Labels(
        probabilities=probabilities,
        best_guess=best_guess,
        confidence=confidence,
        cell_type=cell_type,
        cell_type_confidence=np.where(because == "", type_confidence, np.nan),
        unknown_because=because,
        small_by_nature=small_by_nature,
    )
