import json
import shutil
import subprocess
import sys
from itertools import pairwise

import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import read_elem
from scipy import sparse

from cellsight import InputError
from cellsight.core.store import FolderStore
from cellsight.core.threads import read_ahead
from cellsight.models.annotator.bundle import open_annotator
from cellsight.models.detector.bundle import open_detector
from cellsight.models.format import BUILT_IN, built_in_names
from cellsight.models.onnx_inference import OnnxInference
from cellsight.reporting.h5ad_counts import write_counts
from cellsight.runs.artifacts.counts import OBS, StoredCounts, write_shards
from cellsight.runs.artifacts.tables import write_table
from cellsight.runs.kinds import KINDS
from cellsight.runs.planner import plan_run
from cellsight.runs.workspace import Runtime, attempt
from cellsight.v1 import tasks_pb2 as pb
from infra.local.processes import until
from tests.contracts import InferenceContract, StoreContract


class TestFolderStore(StoreContract):
    @pytest.fixture
    def store(self, tmp_path):
        return FolderStore(tmp_path / "store")


class TestOnnxInference(InferenceContract):
    @pytest.fixture
    def inference(self):
        return OnnxInference()


def finish(spec):
    """The keys of all tasks of a run in which each cuts three shards."""
    done = {}
    while ready := plan_run(spec, done.get).ready:
        done |= {
            t.key: pb.Done(outputs=pb.Artifacts(key=t.key, location=spec.sample), shards=3)
            for t in ready
        }
    assert plan_run(spec, done.get).report is not None
    return set(done)


LABELLING = "fit_correction draw_cells classify_cells join_labels"
FINISHING = "finish_cells map_cells compare_cells"


def full_spec():
    return pb.RunSpec(
        picture={"image": {"digest": "picture"}},
        counts={"matrix": {"digest": "counts"}},
        detector={"digest": "detector"},
        annotator={"digest": "annotator"},
    )


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"counts": {"matrix": {"location": "/moved"}}}, ""),
        (
            {"options": '{"threshold": 0.5}'},
            f"call_sites assess_cells {LABELLING} {FINISHING}",
        ),
        (
            {"annotator": {"digest": "other"}},
            f"{LABELLING} {FINISHING}",
        ),
        ({"options": '{"unknown_quota": 0.01}'}, f"join_labels {FINISHING}"),
        ({"reviews": {"digest": "reviews"}}, FINISHING),
    ],
)
def test_a_change_redoes_only_what_depends_on_it(change, redone):
    spec = full_spec()
    before = finish(spec)
    spec.MergeFrom(pb.RunSpec(**change))
    expected = {*redone.split(), "write_results", "write_report"} if redone else set()
    assert {key.partition("-")[0] for key in finish(spec) - before} == expected


def test_another_baseline_repeats_only_the_comparison_and_the_report():
    spec = full_spec()
    spec.options = '{"compare": "condition"}'
    before = finish(spec)
    spec.options = '{"compare": "condition", "baseline": "treated"}'
    redone = {key.partition("-")[0] for key in finish(spec) - before}
    assert redone == {"check_design", "compare_cells", "write_report"}


def test_gene_images_and_the_early_labels_are_not_needed_in_the_end():
    done = {key: pb.Done(outputs=pb.Artifacts(key=key), shards=3) for key in finish(full_spec())}
    spent = plan_run(full_spec(), done.get).spent
    assert sorted(key.partition("-")[0] for key in spent) == ["draw_cells"] * 3 + ["write_results"]
    assert not plan_run(full_spec(), {key: done[key] for key in done.keys() - spent}.get).ready


def test_the_shards_evidence_is_made_again_only_for_another_quota():
    spec = full_spec()
    done = {key: pb.Done(outputs=pb.Artifacts(key=key), shards=3) for key in finish(spec)}
    whole = plan_run(spec, done.get)
    assert [key.partition("-")[0] for key in whole.dispensable] == ["classify_cells"] * 3
    kept = {key: done[key] for key in done.keys() - whole.spent - whole.dispensable}
    assert plan_run(spec, kept.get).done.keys() == done.keys()
    spec.options = '{"unknown_quota": 0.01}'
    drawn = {key for key in whole.spent if key.startswith("draw_cells")}
    assert {task.key for task in plan_run(spec, kept.get).ready} == drawn


def test_a_new_version_of_one_kind_of_task_redoes_only_what_follows_from_it(monkeypatch):
    before = finish(full_spec())
    monkeypatch.setitem(KINDS, "join_labels", KINDS["join_labels"]._replace(version=99))
    redone = {key.partition("-")[0] for key in finish(full_spec()) - before}
    assert redone == {"join_labels", *FINISHING.split(), "write_results", "write_report"}


def test_the_built_in_detector_is_small_and_says_how_it_scored():
    assert built_in_names() == ["atlas", "atlas-human", "atlas-mouse", "c1-ht", "pbmc"]
    assert sum(file.stat().st_size for file in (BUILT_IN / "c1-ht").iterdir()) < 10_000_000
    detector = open_detector("c1-ht").manifest
    assert (len(detector.networks), detector.threshold) == (5, 0.7)
    assert "rendered" in detector.description
    assert detector.scores["real_blocks"]["crops"] == 25


def test_damaged_later_and_wrong_bundles_are_refused(tmp_path):
    folder = shutil.copytree(BUILT_IN / "c1-ht", tmp_path / "copy")
    with pytest.raises(InputError, match="kind 'detector', not 'annotator'"):
        open_annotator(folder)
    (folder / "model3.onnx").write_bytes(b"other")
    with pytest.raises(InputError, match=r"model3\.onnx: is missing or differs"):
        open_detector(folder)
    (folder / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        open_detector(folder)


def test_help_imports_nothing_heavy_and_telemetry_is_off():
    probe = "import os, sys, cellsight.cli.main; print(os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules)"
    off, *modules = subprocess.check_output(
        [sys.executable, "-c", probe], env={}, text=True
    ).split()
    assert off == "1"
    assert not {"numpy", "pandas", "torch", "grpc", "kafka", "onnxruntime"} & set(modules)


def test_reading_ahead_keeps_the_order_and_the_errors():
    def items():
        yield from (0, 1, 2)
        raise InputError("counts", "is cut short", "Copy it again")

    ahead = read_ahead(items())
    assert [next(ahead) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(InputError, match="cut short"):
        next(ahead)


def test_stored_counts_keep_exact_totals_and_give_any_rows(tmp_path):
    counts = np.array([[2**24, 1, 1], [0, 0, 0], [3, 0, 4], [0, 5, 0]], np.float32)
    genes = pd.DataFrame({"symbol": list("ABC"), "id": "", "is_gene": True})
    metrics = write_shards(tmp_path, map(sparse.csr_array, (counts[:3], counts[3:])), genes)
    assert metrics["n_counts"].tolist() == [2**24 + 2, 0, 7, 5]
    write_table(tmp_path / OBS, metrics)
    stored = StoredCounts(tmp_path.joinpath)
    np.testing.assert_array_equal(stored.rows(np.array([3, 1, 2])).toarray(), counts[[3, 1, 2]])
    assert stored.shard(0, np.zeros(0, int)).shape == (0, 3)


def test_counts_reach_the_h5ad_whole_wherever_shards_and_chunks_end(tmp_path):
    counts = sparse.csr_array(np.random.default_rng(0).integers(1, 9, (640, 1024)), dtype="f4")
    # 128 rows fill a chunk: shards end on its edge, inside it and several chunks on, or are empty.
    shards = (counts[a:b] for a, b in pairwise([0, 128, 130, 130, 140, 600, 640]))
    with h5py.File(tmp_path / "x.h5", "w") as root:
        write_counts(root, shards, counts.shape)
    with h5py.File(tmp_path / "x.h5") as root:
        np.testing.assert_array_equal(read_elem(root["X"]).toarray(), counts.toarray())
    assert (tmp_path / "x.h5").stat().st_size < 2 * counts.nnz


def test_a_task_that_refuses_its_input_leaves_none_of_the_files_that_it_sent(tmp_path):
    store = FolderStore(tmp_path / "store")

    def work(workspace):
        (workspace.out / "shard").write_bytes(b"early")
        workspace.send(workspace.out / "shard")
        until(lambda: store.keys("run"), "the shard to be stored", 30)
        raise InputError("counts", "has a negative value", "Give raw counts")

    with pytest.raises(InputError):
        attempt(Runtime(store, None, None, tmp_path / "scratch"), "run", "task", work)
    assert store.keys("run") == []
