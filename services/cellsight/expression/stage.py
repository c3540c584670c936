"""The expression stage's tasks."""

from cellsight.expression.assess import assess_cells
from cellsight.expression.correction import fit_correction
from cellsight.expression.droplets.task import score_doublets
from cellsight.expression.final import finish_cells

__all__ = ["assess_cells", "finish_cells", "fit_correction", "score_doublets"]
