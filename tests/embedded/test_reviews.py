"""Corrected cell types, and reviews of runs whose models and inputs are gone."""

import base64
import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight.embedded.batches import run_samplesheet
from cellsight.embedded.reviewing import apply_review
from cellsight.runs.reviews import rows_digest
from tests import released
from tests.reviews import call_file, cells_in, snapshot, types_file, types_table
from tests.samples import QUICK, Steps

COUNTS = released.INPUTS / "ctrl.h5ad"
OPTIONS = {"annotator": released.ANNOTATOR, **QUICK}
LATER = "2026-03-01T10:00:00Z"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """A run of 25 cells each of B, CD14 Mono and NK, whose inputs and model are then deleted."""
    folder = tmp_path_factory.mktemp("first")
    inputs = shutil.copytree(released.INPUTS, folder / "inputs")
    model = shutil.copytree(released.ANNOTATOR, inputs / "model")
    cellsight.run(out=folder / "out", counts=inputs / COUNTS.name, annotator=model, **QUICK)
    shutil.rmtree(inputs)
    return folder / "out"


@pytest.fixture
def out(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "out")


def subject_of(out, role="counts"):
    return json.loads((out / "run.json").read_text())["inputs"][role]["digest"]


def of_type(out, name):
    cells = cells_in(out)
    return list(cells.index[cells["cell_type"] == name])


def as_rows(cell_ids, chosen):
    bits = np.packbits(np.isin(cell_ids, chosen), bitorder="little")
    return {"of": rows_digest(cell_ids), "bits": base64.b64encode(bits).decode()}


def test_a_corrected_type_outlasts_reruns_until_it_is_withdrawn(cli, out, tmp_path):
    before, renamed = cells_in(out), of_type(out, "NK")
    rows = as_rows(list(before.index), renamed)
    review = types_file(tmp_path / "review.json", subject_of(out), "CD8 T", rows=rows)
    apply = ("review", "apply", review, "--out", out, "--reviewer", "Lin")
    assert cli(*apply).out.endswith("Decisions applied: 25\n")
    assert cli(*apply).out.endswith("Decisions applied: 0\nApplied before, so unchanged: 25\n")
    (stored,) = json.loads((out / "reviews.json").read_text())["cell_types"]
    assert (stored["cell_ids"], stored["reviewer"]) == (renamed, "Grace")

    shown = ["cell_type", "cell_ontology_id", "broad_type", "model_cell_type", "corrected_by"]
    after = cells_in(out)
    assert after.loc[renamed, shown].drop_duplicates().to_numpy().tolist() == [
        ["CD8 T", "CL:0000625", "CD8 T", "NK", "Grace"]
    ]
    pd.testing.assert_frame_equal(after.drop(renamed), before.drop(renamed))

    cellsight.run(out=out, counts=COUNTS, **QUICK)
    assert of_type(out, "CD8 T") == renamed
    cellsight.run(out=out, counts=COUNTS, batch_correction="none", **OPTIONS)
    assert of_type(out, "CD8 T") == renamed

    withdrawal = types_file(review, subject_of(out), None, LATER, cell_ids=renamed[:5])
    assert "Earlier decisions withdrawn: 5" in cli("review", "apply", withdrawal, "--out", out).out
    listed = [line.split("\t")[2:7] for line in cli("review", "list", out).out.splitlines()[1:]]
    assert listed == [
        ["Grace", "type", "CD8 T", "25", "20"],
        ["Grace", "type", "(withdrawn)", "5", "5"],
    ]
    assert (of_type(out, "NK"), of_type(out, "CD8 T")) == (renamed[:5], renamed[5:])
    assert set(cells_in(out).loc[renamed[:5], "corrected_by"]) == {""}


def test_a_name_gets_the_ontology_id_and_lineage_that_it_has(cli, out, tmp_path):
    ids = of_type(out, "B")[:4]
    names = ["B", "naive B cell", "Doublet-like 3", "Unknown"]
    table = types_table(tmp_path / "types.csv", dict(zip(ids, names, strict=True)))
    assert cli("review", "apply", table, "--out", out, "--reviewer", "Lin").code == 0
    found = cells_in(out).loc[ids, ["cell_ontology_id", "broad_type", "model_cell_type"]]
    assert found.to_numpy().tolist() == [
        ["CL:0000236", "B", ""],
        ["CL:0000788", "B", "B"],
        ["", "Doublet-like 3", "B"],
        ["", "Unknown", "B"],
    ]


def test_a_call_can_be_withdrawn_and_a_failing_cell_shows_no_type(cli, out, tmp_path):
    cell, subject, file = of_type(out, "B")[0], subject_of(out), tmp_path / "review.json"
    cli("review", "apply", types_file(file, subject, "Plasma", cell_ids=[cell]), "--out", out)
    ended = cli("review", "apply", call_file(file, subject, cell, "Doublet"), "--out", out)
    assert "1 cells with a corrected type fail QC" in ended.err
    assert list(cells_in(out).loc[cell, ["qc", "cell_type"]]) == ["doublet", ""]
    cli("review", "apply", call_file(file, subject, cell, None, LATER), "--out", out)
    shown = ["qc", "reviewed_by", "cell_type"]
    assert list(cells_in(out).loc[cell, shown]) == ["pass", "", "Plasma"]


@pytest.mark.parametrize(
    "text",
    [
        '"","cell_id","cell_type"\n"1","{0}","T, odd"\n"2","{1}",NA\n',
        '"","cell_type"\n"{0}","T, odd"\n"{1}",NA\n',
        '"cell.type"\t"n"\n"{0}"\t"T, odd"\t1\n',
        "\ufeffMy types;\r\n;\r\nCell ID;Cell Type\r\n{0};T,\xa0odd \r\n{1};#N/A\r\n",
    ],
    ids=["write.csv", "row names", "write.table", "spreadsheet"],
)
def test_a_table_is_read_as_r_or_a_spreadsheet_saves_it(cli, out, tmp_path, text):
    ids = of_type(out, "B")
    (tmp_path / "types.txt").write_text(text.format(*ids), encoding="utf-8", newline="")
    ended = cli("review", "apply", tmp_path / "types.txt", "--out", out, "--reviewer", "Lin")
    assert "Decisions applied: 1\n" in ended.out
    assert (of_type(out, "T, odd"), of_type(out, "B")) == (ids[:1], ids[1:])


def test_of_an_edited_copy_of_the_results_only_the_edits_count(cli, out, tmp_path):
    cells, edited = cells_in(out), of_type(out, "B")[:2]
    cells.loc[edited, "cell_type"] = "NK"
    cells.to_excel(tmp_path / "cells.xlsx")
    cli("review", "apply", tmp_path / "cells.xlsx", "--out", out, "--reviewer", "Lin")
    after = cells_in(out)
    assert list(after.index[after["corrected_by"] == "Lin"]) == edited
    assert set(after.loc[edited, "cell_ontology_id"]) == {"CL:0000623"}


def test_an_outdated_copy_of_the_results_undoes_no_later_decision(cli, out, tmp_path):
    copy, renamed = cells_in(out), of_type(out, "NK")
    table = types_table(tmp_path / "types.csv", dict.fromkeys(renamed, "Killer"))
    cli("review", "apply", table, "--out", out, "--reviewer", "Ada")
    copy.loc[of_type(out, "B")[0], "cell_type"] = "Plasma"
    copy.to_csv(tmp_path / "copy.csv")
    refused = cli("review", "apply", tmp_path / "copy.csv", "--out", out, "--reviewer", "Lin")
    assert (refused.code, of_type(out, "Killer")) == (2, renamed)
    assert "from before a later review" in refused.err


def test_a_reviewed_run_is_a_reference(cli, out, tmp_path):
    renamed = dict.fromkeys(of_type(out, "NK"), "Killer")
    table = types_table(tmp_path / "types.csv", renamed)
    cli("review", "apply", table, "--out", out, "--reviewer", "Lin")
    quick = ("--genes", 64, "--layout", "pca", "--network", "linear", "--epochs", 4)
    assert cli("train", "annotator", out, *quick, "--out", tmp_path / "model").code == 0

    other = anndata.read_h5ad(released.INPUTS / "stim.h5ad")
    found = cellsight.annotate(other, annotator=tmp_path / "model")
    expected = other.obs["drawn_as"].astype(str).replace("NK", "Killer")
    assert (found["best_guess"] == expected).mean() > 0.95
    assert set(found.loc[found["cell_type"] == "B", "cell_ontology_id"]) == {"CL:0000236"}


def test_a_refused_review_changes_nothing(cli, out, tmp_path):
    ids, subject = list(cells_in(out).index), subject_of(out)
    (tmp_path / "twice.csv").write_text(f"cell_id,cell_type\n{ids[0]},B\n{ids[0]},NK\n")
    refused = {
        "another picture or sample": types_file(tmp_path / "a", "other", "B", cell_ids=ids),
        "rows that are not": types_file(tmp_path / "b", subject, "B", rows=as_rows(ids[::-1], ids)),
        "either cell_ids or rows": types_file(tmp_path / "c", subject, "B"),
        "1 cells that this run lacks": types_table(tmp_path / "d", {ids[0]: "NK", "TTTT-1": "B"}),
        "who reviewed": types_table(tmp_path / "e", {ids[0]: "NK"}),
        "no type's name in row 2": types_table(tmp_path / "f", {ids[0]: "x" * 201}),
        "in the future": call_file(
            tmp_path / "g", subject, ids[0], "Doublet", "2999-01-01T00:00:00Z"
        ),
        "two types": tmp_path / "twice.csv",
    }
    before = snapshot(out)
    for cause, file in refused.items():
        ended = cli("review", "apply", file, "--out", out)
        assert (ended.code, cause in ended.errors[0]) == (2, True), ended.errors
    assert snapshot(out) == before


def test_a_review_that_is_interrupted_changes_nothing(out, tmp_path):
    table = types_table(tmp_path / "types.csv", {of_type(out, "B")[0]: "NK"})
    before = snapshot(out)
    with pytest.raises(KeyboardInterrupt):
        apply_review(table, out, "Lin", Steps(("Writing the report", 0)))
    assert snapshot(out) == before


def test_reviews_follow_the_sample_but_not_other_counts(cli, tmp_path):
    counts = shutil.copy(released.INPUTS / "chip.csv", tmp_path / "chip.csv")
    out, file = tmp_path / "out", tmp_path / "review.json"
    cellsight.run(out=out, counts=counts, **QUICK)
    cli("review", "apply", call_file(file, subject_of(out), "COL01_ROW01", "Doublet"), "--out", out)
    types = types_file(file, subject_of(out), "NK", cell_ids=["COL01_ROW02"])
    cli("review", "apply", types, "--out", out)

    picture = {"image": released.INPUTS / "chip.jpg", "grid": "4x4", "detector": released.DETECTOR}
    cellsight.run(out=out, counts=counts, **picture, **QUICK)
    assert list(cells_in(out).loc["COL01_ROW01", ["qc", "reviewed_by"]]) == ["doublet", "Grace"]
    assert of_type(out, "NK") == ["COL01_ROW02"]

    (pd.read_csv(counts, index_col=0) * 2).to_csv(counts)
    record = cellsight.run(out=out, counts=counts, **picture, **QUICK).record
    assert (record["summary"]["reviewed"], of_type(out, "NK")) == (0, [])
    assert any("2 reviews were made on an input" in warning for warning in record["warnings"])


@pytest.fixture(scope="module")
def first_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    rows = [f"{name},{released.INPUTS / name}.h5ad,{name},pair,arm" for name in ("ctrl", "stim")]
    (folder / "sheet.csv").write_text("\n".join(["sample,counts,arm,group,compare", *rows]))
    run_samplesheet(
        folder / "sheet.csv", {"annotator": released.ANNOTATOR}, folder / "out", Steps()
    )
    return folder / "out"


@pytest.fixture
def study(first_study, tmp_path):
    return shutil.copytree(first_study, tmp_path / "moved")


def test_a_groups_corrections_are_kept_with_its_samples(cli, study, tmp_path):
    group = study / "group-pair"
    renamed = of_type(group, "NK")
    table = types_table(tmp_path / "types.csv", dict.fromkeys(renamed, "Killer"))
    assert cli("review", "apply", table, "--out", group, "--reviewer", "Lin").code == 0
    assert of_type(group, "Killer") == renamed
    own = [
        f"{name}:{cell}" for name in ("ctrl", "stim") for cell in of_type(study / name, "Killer")
    ]
    assert own == renamed
    for folder in (group, study):
        listed = cli("review", "list", folder).out.splitlines()[1:]
        assert [line.split("\t")[0] for line in listed] == ["ctrl", "stim"]
    assert set(anndata.read_h5ad(group / "cells.h5ad")[renamed].obs["model_cell_type"]) == {"NK"}
    for name in ("composition.csv", "differential.csv"):
        assert set(pd.read_csv(group / name)["cell_type"]) == {"B", "CD14 Mono", "Killer"}


def test_a_group_that_cannot_be_refreshed_says_so_in_the_index(cli, study, tmp_path):
    (study / "group-pair/cells.csv").write_text("my notes")
    table = types_table(tmp_path / "types.csv", {of_type(study / "ctrl", "B")[0]: "Plasma"})
    ended = cli("review", "apply", table, "--out", study / "ctrl", "--reviewer", "Lin")
    assert (ended.code, len(of_type(study / "ctrl", "Plasma"))) == (1, 1)
    assert "This study is stale" in (study / "index.html").read_text()
    assert (study / "group-pair/cells.csv").read_text() == "my notes"
