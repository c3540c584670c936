"""The parts of a run's record that other stages write, or that a group reads from its members."""

from cellsight.core.notes import Notes

# Among a task's decisions: whole sentences on what it could not assess.
NOT_ASSESSED = "not_assessed"
# Among the decisions on quality: the causes for which some libraries have no doublet call.
WHY_NO_DOUBLET_CALLS = "why_no_doublet_calls"
# Among those too: for each lineage, how many cells pass only by their own type's limits.
PASSED_FOR_TYPE = "passed_for_their_type"
# Among the decisions of a group's merge: what its record takes over from its members' records.
OF_MEMBERS = "of_members"
# Within that: the card of the annotator that labelled them, as JSON, if they share one.
SHARED_CARD = "card"
# In a record: the sentences of its methods that say how cells were called and named.
CALLING_METHODS = "calling_methods"
# In cells.h5ad, the keys of ``uns`` that hold the record and the annotator's card, both as JSON.
RECORD_IN_UNS = "cellsight"
CARD_IN_UNS = "cellsight_card"


def note_not_assessed(notes: Notes, sentence: str) -> None:
    notes.decisions.setdefault(NOT_ASSESSED, []).append(sentence)
