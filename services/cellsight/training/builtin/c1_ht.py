"""Builds `c1-ht` from rendered sites, and scores it on real blocks that it never trains on."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from cellsight.core.chip.layouts import C1_HT
from cellsight.core.chip.sites import Site
from cellsight.core.progress import LogLines
from cellsight.evaluation.detector.calls import call_scores, detect_all, true_calls, voted_calls
from cellsight.ingest.pictures.blocks import cut_blocks
from cellsight.ingest.pictures.crop_sets import LabelledCrop
from cellsight.models.detector.bundle import detect, open_detector
from cellsight.models.format import record_scores
from cellsight.models.onnx_inference import OnnxInference
from cellsight.simulation.pictures.site import render_site
from cellsight.training.detector.train import DetectorRecipe, train_detector

# The shares of sites with none to three cells. A network takes these for how common each is, so
# doublets are only a little commoner than on a chip.
_OCCUPANCY = [0.22, 0.53, 0.19, 0.06]
# Stacked cells look like one, and two of nine real doublets are such. They teach a network to doubt
# a small, bright cell. Many more would teach it to call that cell two.
_ARRANGEMENTS = {"apart": 0.6, "mass": 0.16, "ball": 0.09, "stacked": 0.15}
# The members are so alike that they hardly ever outvote the first where it is this sure.
_PLAIN_SCORE = 0.85


def rendered(seed: int, n_sets: int, per_set: int) -> list[LabelledCrop]:
    rng = np.random.default_rng(seed)
    n_cells = rng.choice(len(_OCCUPANCY), n_sets * per_set, p=_OCCUPANCY)
    sites = [render_site(rng, int(n), _ARRANGEMENTS) for n in n_cells]
    return [
        LabelledCrop(str(i), f"rendered{i // per_set + 1}", pixels, boxes)
        for i, (pixels, boxes) in enumerate(sites)
    ]


def train(out: Path, seed: int) -> None:
    """One network learns the task, and the five members go their own ways from it, on other sites.

    Five networks from nothing would take three times as long for the same number of steps each.
    """
    # Threads add their sums up in another order, which would give other weights.
    torch.set_num_threads(1)
    common = out.with_name(f"{out.name}-common")
    if not common.exists():
        first = DetectorRecipe(n_models=1, epochs=100, seed=seed, share_in_windows=0.86)
        train_detector(rendered(3 * seed, 7, 3000), first, common, LogLines())
    members = DetectorRecipe(
        epochs=2,
        seed=seed,
        start=open_detector(common),
        learning_rate=1e-4,
        share_in_windows=0,
        plain_score=_PLAIN_SCORE,
    )
    train_detector(rendered(3 * seed + 1, 5, 100), members, out, LogLines())
    shutil.rmtree(common)


def score(out: Path, data: Path, seed: int) -> None:
    detector, inference = open_detector(out), OnnxInference()
    threshold = detector.manifest.threshold
    unseen = rendered(3 * seed + 2, 1, 500)
    rendered_calls = voted_calls(detect_all(detector, inference, unseen), threshold)

    labels = pd.read_csv(data / "c1-images" / "labels.csv")
    cut = cut_blocks("blocks", data / "c1-images" / "blocks", C1_HT, None)
    pixels = {crop.site: crop.pixels for crop in cut.crops}
    real = [pixels[Site(row, col)] for row, col in zip(labels["row"], labels["col"], strict=True)]
    real_calls = voted_calls(detect(detector, inference, real), threshold)

    scores = {
        "rendered_sites": call_scores(true_calls(unseen), rendered_calls),
        "real_blocks": call_scores(list(labels["class"]), real_calls),
    }
    n_right = (labels["class"] == real_calls).sum()
    description = (
        f"Learned from rendered images only. It agrees with the ImageDoubler authors' count on "
        f"{n_right} of {len(labels)} real blocks of one chip. The renderer was shaped after looking "
        "at those blocks, so expect less on other chips."
    )
    record_scores(out, scores, description)


if __name__ == "__main__":
    folder, test_data, given_seed = sys.argv[1:]
    train(Path(folder), int(given_seed))
    score(Path(folder), Path(test_data), int(given_seed))
