"""Whole runs: the contract's files, resuming, and the care of --out."""

import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import cellsight
from cellsight import InputError
from cellsight.embedded.folder import open_out
from tests.samples import GRID, QUICK, Steps, saved

CONTRACT = (
    "cell_id sample row col image_call n_cells doublet_score occupancy occupancy_confidence n_counts "
    "n_genes pct_mito qc needs_review reviewed_by best_guess confidence cell_type cell_ontology_id cluster"
)


def visible(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def test_the_demo_joins_picture_and_counts(cli, tmp_path):
    ended = cli("demo", "--out", tmp_path, "--grid", GRID)
    assert ended.code == 0
    assert f"Report: {tmp_path / 'report.html'}" in ended.out
    assert "Simulated: the chip's picture" in ended.err
    assert "\x1b" not in ended.err

    cells = pd.read_csv(tmp_path / "cells.csv")
    assert list(cells.columns[:20]) == CONTRACT.split()
    cells = cells.merge(pd.read_csv(tmp_path / "truth.csv"))
    assert len(cells) == 80
    assert (cells["occupancy"] == cells["true_occupancy"]).mean() > 0.9
    passing = cells["qc"] == "pass"
    assert (cells["cell_type"].notna() == passing).all()
    assert (cells["cluster"].notna() == passing).all()
    assert (cells["best_guess"].notna() == (cells["n_counts"] > 0)).all()
    assert set(cells.loc[passing & (cells["published_label"] == "CD19+ B"), "broad_type"]) == {"B"}

    data, given = (
        anndata.read_h5ad(tmp_path / "cells.h5ad"),
        pd.read_csv(tmp_path / "simulated-demo.csv", index_col=0),
    )
    np.testing.assert_array_equal(data.X.toarray(), given.loc[data.obs_names])
    assert list(data.obs["qc"]) == list(cells["qc"])
    np.testing.assert_allclose(
        data.obsm["probabilities"].max(axis=1), cells["confidence"], atol=1e-4
    )
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["format_version"], record["status"]) == (1, "complete")
    assert record["decisions"]["counts"]["orientation"] == "cells in rows"
    assert set(record["models"]) == {"annotator", "detector"}
    assert set(record["timings"]) == {
        "ingest",
        "doublets",
        "expression",
        "imaging",
        "annotation",
        "reporting",
    }


def test_an_interrupted_run_resumes_to_the_same_result(chip, tmp_path, monkeypatch):
    monkeypatch.setenv("CELLSIGHT_CROPS_PER_SHARD", "30")
    options = chip.options | QUICK | {"annotator": "pbmc"}
    with pytest.raises(KeyboardInterrupt):
        cellsight.run(out=tmp_path / "a", progress=Steps(("Detecting cells", 2)), **options)
    assert visible(tmp_path / "a") == []
    resumed = cellsight.run(
        out=tmp_path / "a", progress=(steps := Steps(("Detecting cells", 1))), **options
    )
    assert not {"Finding capture sites", "Reading counts"} & steps.seen
    monkeypatch.setenv("CELLSIGHT_CROPS_PER_SHARD", "100")
    monkeypatch.setenv("CELLSIGHT_CELLS_PER_SHARD", "7")
    whole = cellsight.run(out=tmp_path / "b", **options)
    pd.testing.assert_frame_equal(resumed.cells(), whole.cells(), atol=2e-4)


def test_a_chip_sequenced_later_keeps_its_detections(chip, tmp_path):
    monday = cellsight.run(out=tmp_path, image=chip.image, grid=GRID).cells()
    assert (monday["occupancy"] == monday["image_call"]).all()
    assert "cells.h5ad" not in visible(tmp_path)
    friday = cellsight.run(
        out=tmp_path, progress=(steps := Steps()), **chip.options, **QUICK
    ).cells()
    assert "Detecting cells" not in steps.seen
    assert friday["image_call"].equals(monday["image_call"])
    with pytest.raises(InputError, match="Give the counts as well"):
        cellsight.run(out=tmp_path, image=chip.image, grid=GRID)


def test_changed_inputs_and_settings_are_never_answered_from_old_results(pbmc, tmp_path):
    counts, out = saved(pbmc[:60].copy(), tmp_path / "s.h5ad"), tmp_path / "out"
    assert len(cellsight.run(out=out, counts=counts, umis=False).cells()) == 60
    assert "markers.csv" in visible(out)
    saved(pbmc[:40].copy(), counts)
    cells = cellsight.run(out=out, counts=counts, min_genes=250, **QUICK).cells()
    assert list(cells["qc"] == "pass") == list(pbmc.X[:40].getnnz(axis=1) >= 250)
    assert "markers.csv" not in visible(out)


def test_out_is_never_taken_from_others(pbmc, tmp_path):
    ours, other = (
        saved(pbmc[:30].copy(), tmp_path / "a.h5ad"),
        saved(pbmc[30:60].copy(), tmp_path / "b.h5ad"),
    )
    out = tmp_path / "out"
    out.mkdir()
    (out / "report.html").write_text("mine")
    with pytest.raises(InputError, match="not written by cellsight"):
        cellsight.run(out=out, counts=ours, **QUICK)
    assert [path.name for path in out.iterdir()] == ["report.html"]

    (out / "report.html").rename(out / "notes.html")
    cellsight.run(out=out, counts=ours, **QUICK)
    with pytest.raises(InputError, match="another sample"):
        cellsight.run(out=out, counts=other, **QUICK)
    with open_out(out), pytest.raises(InputError, match="in use"):
        cellsight.run(out=out, counts=ours, **QUICK)
    moved = shutil.copytree(out, tmp_path / "moved")
    (moved / "cells.csv").unlink()
    assert (
        len(
            cellsight.run(out=moved, counts=shutil.copy(ours, tmp_path / "c.h5ad"), **QUICK).cells()
        )
        == 30
    )
    (out / "cells.csv").write_text("edited")
    with pytest.raises(InputError, match="was changed since"):
        cellsight.run(out=out, counts=ours, **QUICK)
    assert ((out / "cells.csv").read_text(), (out / "notes.html").read_text()) == ("edited", "mine")


@pytest.mark.parametrize("damage", ["missing", "empty", "truncated", "wrong type"])
@pytest.mark.parametrize("name", ["x.h5ad", "x.csv.gz", "x.csv", "x.jpg", "x.png", "x.tif"])
def test_an_unusable_file_gives_one_message_and_no_results(cli, chip, pbmc, tmp_path, name, damage):
    import cv2

    path, is_picture = tmp_path / name, name[2:] in ("jpg", "png", "tif")
    if is_picture:
        cv2.imwrite(path, cv2.imread(chip.image, cv2.IMREAD_GRAYSCALE)[:600, :1200])
    elif name == "x.h5ad":
        saved(pbmc, path)
    else:
        pbmc[:50].to_df().astype(int).to_csv(path)
    whole = path.read_bytes()
    path.unlink()
    if damage != "missing":
        wrong = (chip.counts if is_picture else chip.image).read_bytes()
        path.write_bytes(
            {"empty": b"", "truncated": whole[: len(whole) * 2 // 3], "wrong type": wrong}[damage]
        )
    ended = cli(
        "run",
        "--image" if is_picture else "--counts",
        path,
        "--grid",
        "2x2",
        "--out",
        tmp_path / "out",
    )
    assert ended.code == 2
    assert len(ended.errors) == 1
    assert name in ended.errors[0]
    assert "Traceback" not in ended.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--counts: is needed"),
        (["--image", "x", "--grid", "40"], "--grid: can't be '40'"),
        (["--image", "x", "--annotator", "pbmc"], "--annotator: needs counts"),
        (["--counts", "x", "--max-mito", "0.15"], "is a percentage"),
        (["--counts", "x", "--batch-correction", "mnn"], "--batch-correction: can't be 'mnn'"),
        (["--fastq", "x"], "--columns: is needed"),
    ],
)
def test_wrong_options_are_named(cli, tmp_path, flags, message):
    ended = cli("run", *flags, "--out", tmp_path / "out")
    assert ended.code == 2
    assert message in ended.errors[0]


def test_annotate_gives_what_a_run_does_and_leaves_its_input_alone(pbmc, tmp_path):
    before = pbmc.copy()
    table = cellsight.annotate(pbmc, annotator="pbmc")
    run = cellsight.run(
        out=tmp_path / "out", counts=saved(before, tmp_path / "s.h5ad"), annotator="pbmc", **QUICK
    )
    assert table.index.equals(pbmc.obs_names)
    assert list(table["best_guess"]) == list(run.cells()["best_guess"])
    assert (pbmc.X != before.X).nnz == 0
    assert list(pbmc.obs) == ["label"]
