"""Voting, training, evaluating and importing detectors."""

import json
from dataclasses import replace

import cv2
import h5py
import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch

from cellsight import InputError
from cellsight.core.chip.geometry import TRAP
from cellsight.core.progress import LogLines
from cellsight.doublets.voting import call_site
from cellsight.evaluation.detector.calls import (
    call_scores,
    detect_all,
    evaluate_detector,
    voted_calls,
)
from cellsight.expression.chips.joint import picture_probabilities
from cellsight.expression.chips.review import close_calls
from cellsight.ingest.pictures.crop_sets import LabelledCrop, read_crop_sets, write_crop_set
from cellsight.models.detector.bundle import Detections, detect, open_detector, resize, suppress
from cellsight.models.onnx_inference import OnnxInference
from cellsight.simulation.pictures.cells import Body, draw_mass
from cellsight.simulation.pictures.debris import draw_ghost
from cellsight.simulation.pictures.placement import ON_A_CHIP, place_cells
from cellsight.simulation.pictures.shading import around
from cellsight.simulation.pictures.site import Optics, site_light
from cellsight.training.builtin.c1_ht import rendered
from cellsight.training.detector import imagedoubler
from cellsight.training.detector.crops import choose_focus
from cellsight.training.detector.fit import compact_schedule, paper_schedule
from cellsight.training.detector.losses import Cells, head_loss
from cellsight.training.detector.network import ARCHITECTURES, CellDetector, Sampling, standardise
from cellsight.training.detector.train import (
    DetectorRecipe,
    model_seed,
    train_detector,
    validation_split,
)
from tests.samples import Steps


def boxes_scoring(*scores, clumped=0.0):
    return Detections(np.zeros((len(scores), 4)), np.array(scores), np.full(len(scores), clumped))


def reason(verdict):
    probabilities = picture_probabilities(verdict.probabilities[None])
    return close_calls(np.array([verdict.call]), probabilities)[0]


@pytest.mark.parametrize(
    ("votes", "call", "why"),
    [
        ([0, 0, 1, 1, 2], "Singlet", "perhaps no cell"),
        ([0, 1, 1, 2, 3], "Doublet", "perhaps one cell"),
        ([0, 0, 0, 2, 2], "Missing", "perhaps two cells"),
        ([1, 1, 1, 1, 1], "Singlet", ""),
    ],
)
def test_ties_go_doublet_then_singlet_and_a_split_vote_asks_for_review(votes, call, why):
    verdict = call_site([boxes_scoring(*[0.99] * n) for n in votes], 0.7)
    assert (verdict.call, reason(verdict)) == (call, why)


def test_a_box_counts_only_above_the_threshold_and_near_it_asks_for_review():
    verdict = call_site([boxes_scoring(0.99, 0.7)] * 5, 0.7)
    assert (verdict.call, verdict.n_cells, reason(verdict)) == ("Singlet", 1, "perhaps two cells")


def test_one_box_in_a_clump_is_two_cells():
    assert call_site([boxes_scoring(0.99, clumped=0.9)], 0.7).call == "Doublet"
    assert reason(call_site([boxes_scoring(0.99, clumped=0.4)], 0.7)) == "perhaps two cells"
    assert call_site([boxes_scoring(0.5, clumped=0.9)], 0.7).call == "Missing"


def test_the_same_doubt_is_worth_a_look_sooner_in_a_singlet():
    singlet, doublet = (call_site([boxes_scoring(*[0.999] * n, 0.93)], 0.7) for n in (0, 1))
    assert singlet.probabilities.max() == pytest.approx(doublet.probabilities.max(), abs=0.01)
    assert (reason(singlet), reason(doublet)) == ("perhaps no cell", "")


def test_plain_sites_are_seen_by_one_model_and_get_the_call_of_all_five():
    detector, inference = open_detector("c1-ht"), OnnxInference()
    sites = rendered(11, 1, 40)
    all_vote = detector.manifest.model_copy(update={"plain_score": None})
    quick = detect_all(detector, inference, sites)
    thorough = detect_all(replace(detector, manifest=all_vote), inference, sites)
    assert {1, 3} <= {len(by_model) for by_model in quick}
    assert {len(by_model) for by_model in thorough} == {5}
    assert voted_calls(quick, 0.7) == voted_calls(thorough, 0.7)


def test_ghosts_are_no_cells_and_a_lumpy_mass_is_several():
    rng, detector = np.random.default_rng(0), open_detector("c1-ht")
    window, x, y = around(*TRAP, 30)
    calls = {}
    for kind in ("ghost", "mass"):
        crops = []
        while len(crops) < 12:
            light, _ = site_light(rng, 0, replace(Optics.random(rng), defocus=0.2, halo=15))
            if kind == "ghost":
                drawn = draw_ghost(rng, x, y - 3, radius=7.5)
            else:
                cells = [Body(0, 2, 6), Body(-5, 10, 6), Body(5, 10, 6)]
                drawn = draw_mass(rng, x, y, cells)
            light[window] = light[window] * (1 - drawn.hides) + drawn.light
            crops.append(np.clip(light + 42, 0, 255).astype(np.uint8))
        calls[kind] = voted_calls(detect(detector, OnnxInference(), crops), 0.7)
    assert calls["ghost"].count("Missing") >= 9
    assert calls["mass"].count("Doublet") >= 9


def test_a_rendered_chip_hides_no_cell_and_training_sites_may():
    rng = np.random.default_rng(0)
    assert not any(place_cells(rng, 2, ON_A_CHIP).hidden for _ in range(200))
    stacked = place_cells(rng, 3, {"stacked": 1})
    assert (len(stacked.separate), len(stacked.hidden)) == (2, 1)
    _, boxes = site_light(rng, 2, Optics.random(rng), {"stacked": 1})
    assert len(boxes) == 2


def test_the_heads_best_score_is_the_share_of_like_objects_that_are_cells():
    box = torch.tensor([[10.0, 10, 20, 20]])
    # Four images show the same object, which is a cell in one.
    boxes, labels = [box] + [box[:0]] * 3, [torch.ones(n, dtype=torch.int64) for n in (1, 0, 0, 0)]

    def loss(score):
        logits = torch.tensor([1 - score, score]).log().expand(4, 1, 2)
        return head_loss(logits, torch.zeros(4, 1, 4), box.expand(4, 1, 4), Cells.of(boxes, labels))

    assert min([0.1, 0.2, 0.25, 0.3, 0.5], key=loss) == 0.25


def test_windows_show_dust_nearly_as_often_as_a_cell_that_looks_like_it():
    pixels = np.full((252, 252), 40, np.uint8)
    for x in (60, 180):
        cv2.circle(pixels, (x, 120), 3, 160, cv2.FILLED)
    cv2.line(pixels, (0, 30), (252, 30), 160)
    crop, rng = (
        LabelledCrop("", "", pixels, np.array([[56.0, 116, 65, 125]])),
        np.random.default_rng(0),
    )
    foci = np.array([choose_focus(rng, crop, cell_side=12) for _ in range(300)])
    on_cell, on_dust = ((np.hypot(*(foci - (x, 120)).T) < 10).mean() for x in (60, 180))
    assert on_dust > 0.35
    assert on_cell + on_dust > 0.95


@pytest.mark.parametrize("n_epochs", [1, 2, 12])
def test_training_ends_on_whole_crops(n_epochs):
    in_windows = [epoch.in_windows for epoch in compact_schedule(n_epochs, 100, 1e-3, 1)]
    assert in_windows == [True] * (n_epochs - 1) + [False]


def test_the_papers_measures():
    scores = call_scores(
        ["Singlet"] * 3 + ["Doublet"], ["Singlet", "Singlet", "Doublet", "Doublet"]
    )
    assert [scores[k] for k in ("accuracy", "balanced_accuracy", "mean_f1", "weighted_f1")] == [
        0.75,
        0.8333,
        0.7333,
        0.7667,
    ]
    assert scores["confusion"] == {
        "Singlet": {"Singlet": 2, "Doublet": 1},
        "Doublet": {"Doublet": 1},
    }


@pytest.fixture(scope="module")
def crops():
    return rendered(7, 2, 12)


def test_the_archive_layout_and_text_lists(crops, tmp_path):
    write_crop_set(tmp_path, crops, "rendered")
    unlabelled, difficult = crops[0], next(crop for crop in crops[1:] if len(crop.boxes))
    (tmp_path / f"crop_labels1/{unlabelled.image_set}/{unlabelled.name}.xml").unlink()
    labels = tmp_path / f"crop_labels1/{difficult.image_set}/{difficult.name}.xml"
    labels.write_text(labels.read_text().replace("<difficult>0", "<difficult>1", 1))
    found = {crop.name: crop for crop in read_crop_sets([tmp_path])}
    assert found.keys() == {crop.name for crop in crops} - {unlabelled.name, difficult.name}
    np.testing.assert_allclose(found[crops[-1].name].boxes, crops[-1].boxes, atol=1)

    (tmp_path / "list.txt").write_text(
        "crop_image/rendered1/1.png 1,2,8,9,0 3,4,20,21,0\ncrop_image/rendered2/12.png\n"
    )
    listed = read_crop_sets([tmp_path / "list.txt"])
    assert [(c.image_set, c.boxes.tolist()) for c in listed] == [
        ("rendered1", [[1, 2, 8, 9], [3, 4, 20, 21]]),
        ("rendered2", []),
    ]


def test_no_image_set_is_on_both_sides(crops):
    held = validation_split(crops, 0)
    assert len({crop.image_set for crop, out in zip(crops, held, strict=True) if out}) == 1
    assert held.sum() == 12


def test_an_interrupted_fine_tuning_ends_with_the_same_weights(crops, tmp_path):
    recipe = DetectorRecipe(n_models=1, epochs=2, start=open_detector("c1-ht"))
    with pytest.raises(KeyboardInterrupt):
        train_detector(crops, recipe, tmp_path / "a", Steps(("Training model 1", 1)))
    assert not (tmp_path / "a").exists()
    assert list(tmp_path.glob(".a.checkpoints/*.pt"))
    for name in "ab":
        train_detector(crops, recipe, tmp_path / name, Steps())
    weights = [
        (folder / "model1.safetensors").read_bytes()
        for folder in (tmp_path / "a", tmp_path / "b", recipe.start.folder)
    ]
    assert weights[0] == weights[1] != weights[2]
    with pytest.raises(InputError, match="already exists"):
        train_detector(crops, recipe, tmp_path / "a", Steps())


def test_fine_tuning_says_when_it_is_worse_than_its_start(crops, tmp_path, capsys):
    recipe = DetectorRecipe(n_models=1, epochs=2, start=open_detector("c1-ht"), learning_rate=5)
    train_detector(crops, recipe, tmp_path / "spoilt", LogLines())
    manifest = open_detector(tmp_path / "spoilt").manifest
    held_out = manifest.scores["held_out"]
    assert held_out["right_after"] < held_out["right_before"] <= held_out["crops"] == 12
    assert "it is worse than c1-ht" in capsys.readouterr().err
    assert "it is worse than c1-ht" in manifest.description


def test_fifty_crops_of_far_larger_cells_improve_the_detector(data, tmp_path):
    chamber = read_crop_sets([data / "counting-chamber"])
    unseen = [crop for crop in chamber if crop.image_set == "Image5"][::6]
    labelled = [crop for crop in chamber if crop.image_set != "Image5"][::40]
    recipe = DetectorRecipe(n_models=1, start=open_detector("c1-ht"))
    train_detector(labelled, recipe, tmp_path / "own", Steps())
    before, after = (
        evaluate_detector(name, unseen)["all"]["accuracy"] for name in ("c1-ht", tmp_path / "own")
    )
    assert after > max(before, 0.75)
    assert "worse" not in open_detector(tmp_path / "own").manifest.description


def test_cross_labeller_scores_against_the_other_labeller(cli, crops, tmp_path):
    write_crop_set(tmp_path, crops, "rendered")
    for labels in tmp_path.glob("crop_labels1/rendered2/*"):
        (tmp_path / "crop_labels2/rendered2").mkdir(parents=True, exist_ok=True)
        (tmp_path / "crop_labels2/rendered2" / labels.name).write_text("<annotation/>")
    ended = cli(
        "evaluate",
        "detector",
        tmp_path,
        "--scheme",
        "cross-labeller",
        "--from",
        "c1-ht",
        "--models",
        1,
        "--epochs",
        1,
    )
    scores = json.loads(ended.out)
    assert (list(scores["folds"]), list(scores["all"]["confusion"])) == (["rendered2"], ["Missing"])
    assert list(scores["threshold_ranks"]) == ["0.3", "0.4", "0.5", "0.6", "0.7", "0.8"]
    assert json.loads(cli("evaluate", "detector", tmp_path).out)["all"]["accuracy"] > 0.7


def test_the_paper_preset_has_the_published_schedule():
    schedule = paper_schedule(30, 100)
    assert [epoch.frozen_backbone for epoch in schedule] == [True] * 10 + [False] * 20
    assert [(e.learning_rate, e.batch_size) for e in (schedule[0], schedule[10])] == [
        (1e-4, 16),
        (5e-5, 8),
    ]


def test_the_paper_preset_learns_and_its_export_computes_the_same(crops, tmp_path, monkeypatch):
    """The whole ResNet-50, on smaller pictures with fewer proposals."""
    small = replace(ARCHITECTURES["paper"], proposals=3, sampling=Sampling(4, anchors=256, rois=2))
    monkeypatch.setitem(ARCHITECTURES, "paper", small)
    monkeypatch.setattr("cellsight.training.detector.train.PAPER_INPUT_SIZE", 64)
    with_cells = [crop for crop in crops if len(crop.boxes) and len(crop.pixels) == 252]
    traps = [
        LabelledCrop(c.name, "chip", c.pixels[156:220, 93:157], c.boxes[:1] - [93, 156, 93, 156])
        for c in with_cells[:5]
    ]
    recipe = DetectorRecipe(preset="paper", n_models=1, epochs=9, pretrained=False)
    train_detector(traps, recipe, tmp_path / "paper", Steps())

    torch.manual_seed(model_seed(recipe, 0))
    network = CellDetector("paper", [10, 20, 40])
    pixels = torch.from_numpy(np.stack([trap.pixels for trap in traps]))
    boxes = [torch.from_numpy(trap.boxes).float() for trap in traps]

    @torch.no_grad()
    def loss():
        torch.manual_seed(0)
        return network.loss(standardise(pixels), boxes).item()

    untrained = loss()
    network.load_state_dict(safetensors.torch.load_file(tmp_path / "paper/model1.safetensors"))
    assert loss() < 0.95 * untrained

    detector = open_detector(tmp_path / "paper")
    exported = OnnxInference().run(detector, "model1.onnx", pixels[:2].numpy())
    with torch.no_grad():
        for ours, expected in zip(exported, network.eval()(pixels[:2]), strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-2)
    ((cells,),) = detect(detector, OnnxInference(), [traps[0].pixels])
    assert cells.boxes.shape == (len(cells.scores), 4)


@pytest.mark.parametrize("name", ["square", "wide"])
def test_the_imported_network_computes_what_the_authors_code_does(data, keras_weights, name):
    folder = data / "imagedoubler-weights"
    expected = {k.removeprefix(f"{name}_"): v for k, v in np.load(folder / "expected.npz").items()}
    picture, (height, width) = (
        cv2.imread(folder / f"{name}.png", 0),
        map(int, expected["input_shape"][-3:-1]),
    )
    with h5py.File(keras_weights) as root:
        session = onnxruntime.InferenceSession(
            imagedoubler.convert("weights", root, height, width, inner=True)
        )
    outputs = session.run(None, {"crops": resize(picture, height, width)[None]})
    found = dict(zip((output.name for output in session.get_outputs()), outputs, strict=True))
    features = found["features"][0].transpose(1, 2, 0)
    # Two proposals' scores nearly tie, so each is paired with its nearest.
    order = np.abs(expected["proposals"][:, None] - found["proposals"]).sum(axis=2).argmin(axis=1)
    boxes = found["boxes"][0] * np.tile(picture.shape[::-1], 2) / ([width, height] * 2)
    scores = found["head_scores"][:, 0]
    kept = [i for i in suppress(boxes, scores, 0.5) if scores[i] >= 0.5]
    for key, value, tolerance in [
        ("input", found["input"][0].transpose(1, 2, 0)[::7, ::7], 1e-4),
        ("features", features[:, :, ::37], 1e-4),
        ("features_channel_mean", features.mean(axis=(0, 1), dtype=float), 1e-4),
        ("anchors", imagedoubler.anchors(height, width)[::5], 1e-6),
        ("rpn_scores", found["rpn_scores"], 1e-4),
        ("rpn_deltas", found["rpn_deltas"][::5], 5e-4),
        ("proposals", found["proposals"][order], 1e-5),
        ("head_scores", found["head_scores"][order], 1e-4),
        ("head_deltas", found["head_deltas"][order], 1e-3),
    ]:
        np.testing.assert_allclose(value, expected[key], rtol=0, atol=tolerance, err_msg=key)
    np.testing.assert_allclose(boxes[kept], expected["detections"][:, :4], rtol=0, atol=5e-3)
    np.testing.assert_allclose(scores[kept], expected["detections"][:, 4], rtol=0, atol=1e-4)


def test_an_import_is_a_bundle_and_a_missing_layer_is_refused(cli, data, keras_weights, tmp_path):
    assert (
        cli("models", "import", "imagedoubler", keras_weights, "--out", tmp_path / "model").code
        == 0
    )
    picture = cv2.imread(data / "imagedoubler-weights/square.png", 0)
    ((found,),) = detect(open_detector(tmp_path / "model"), OnnxInference(), [picture])
    assert ((found.scores >= 0.5).sum(), (found.scores > 0.7).sum()) == (17, 7)
    with h5py.File(keras_weights) as whole, h5py.File(tmp_path / "partial.h5", "w") as partial:
        whole.copy("conv1", partial)
    ended = cli(
        "models", "import", "imagedoubler", tmp_path / "partial.h5", "--out", tmp_path / "other"
    )
    assert ended.code == 2
    assert "lacks the layer bn_conv1" in ended.errors[0]
