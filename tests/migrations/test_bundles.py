"""The first release's bundles keep giving what they gave."""

import anndata
import pandas as pd
import pytest

import cellsight
from tests import released


@pytest.mark.parametrize("method", ["auto", "none"])
def test_a_released_annotator_keeps_its_labels(method):
    expected = pd.read_csv(released.QUERY_LABELS, index_col=[0, 1], keep_default_na=False)
    expected = expected.loc[method]
    query = anndata.read_h5ad(released.INPUTS / "query.h5ad")
    found = cellsight.annotate(query, annotator=released.ANNOTATOR, batch_correction=method)
    for column in ("best_guess", "cell_type", "cell_ontology_id", "unknown_because"):
        assert list(found[column]) == list(expected[column]), column
    assert list(found["confidence"]) == pytest.approx(list(expected["confidence"]), abs=1e-3)


def test_a_released_detector_keeps_its_calls(tmp_path):
    expected = pd.read_csv(released.unpack("folders", tmp_path) / "chip/cells.csv")
    found = cellsight.run(
        out=tmp_path / "out",
        image=released.INPUTS / "chip.jpg",
        grid="4x4",
        threshold=0.6,
        detector=released.DETECTOR,
    ).cells()
    assert list(found["image_call"]) == list(expected["image_call"])
    assert set(found["image_call"]) == {"Missing", "Singlet", "Doublet"}
