"""The names of what a run leaves in its folder."""

CELLS_CSV, CELLS_H5AD, REPORT, RUN_JSON = "cells.csv", "cells.h5ad", "report.html", "run.json"
MARKERS, DIFFERENTIAL, MULTIQC = "markers.csv", "differential.csv", "cellsight_mqc.json"
COMPOSITION, SAMPLES, PSEUDOBULK = "composition.csv", "samples.csv", "pseudobulk.h5ad"
REFUSED_PICTURE = "sites-found.png"
RESULTS = (
    CELLS_CSV,
    CELLS_H5AD,
    REPORT,
    RUN_JSON,
    MARKERS,
    DIFFERENTIAL,
    COMPOSITION,
    MULTIQC,
    SAMPLES,
    PSEUDOBULK,
)
# These results are written before the comparison, and outlast a change of it.
OF_CELLS = (CELLS_CSV, CELLS_H5AD)
INDEX = "index.html"
REVIEWS = "reviews.json"
