"""A download gives whole results or none, and so never costs a lab the results that it has."""

import pytest

from cellsight.core.errors import ConflictError
from cellsight.v1 import gateway_pb2 as api
from tests.reviews import cells_in, snapshot, types_table
from tests.stack.helpers import ended, results_of


def test_a_reviewed_run_whose_extension_fails_gives_more_than_its_reviews(client, small, tmp_path):
    run = client.submit(**small)
    cell_id = results_of(client, run.id)[0].query("qc == 'pass'")["cell_id"].iloc[0]
    review = types_table(tmp_path / "types.csv", {cell_id: "Mine"})
    client.apply_review(run.id, review.read_bytes(), "Ada")
    assert ended(client, run.id).state == api.STATE_SUCCEEDED
    client.download(run.id, tmp_path / "out")
    before = snapshot(tmp_path / "out")

    (tmp_path / "metadata.csv").write_text("cell_id,donor\nno-such-cell,a\n")
    client.submit(extend=run.id, metadata=tmp_path / "metadata.csv")
    assert ended(client, run.id).state == api.STATE_FAILED
    client.download(run.id, tmp_path / "out")
    assert snapshot(tmp_path / "out") == before
    assert cells_in(tmp_path / "out").loc[cell_id, "cell_type"] == "Mine"


def test_a_run_without_results_says_why_and_writes_nothing(client, tmp_path):
    (tmp_path / "counts.csv").write_text("no counts")
    run = client.submit(counts=tmp_path / "counts.csv", annotator="none")
    ended(client, run.id)
    with pytest.raises(ConflictError, match=r"has no results \(counts\.csv"):
        client.download(run.id, tmp_path / "out")
    assert not (tmp_path / "out").exists()
