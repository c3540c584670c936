"""The parts of a run's record that more than one module names."""

# Among the decisions on quality: the causes for which some rows have no doublet call.
WHY_NO_DOUBLET_CALLS = "why_no_doublet_calls"
# Among those too: for each lineage, how many cells pass only by their own type's limits.
PASSED_FOR_TYPE = "passed_for_their_type"
# In a record: the sentences of its methods that say how cells were called and named.
CALLING_METHODS = "calling_methods"
# In cells.h5ad, the keys of ``uns`` that hold the record and the annotator's card, both as JSON.
RECORD_IN_UNS = "cellsight"
CARD_IN_UNS = "cellsight_card"
