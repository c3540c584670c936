"""Segmentation and detection, on real blocks and rendered chips: `make bench-chips`."""

import json
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import cellsight
from benchmarks.common import CELLSIGHT, measure, real_data, run_parts, scratch, target
from cellsight.core.chip.geometry import CROP
from cellsight.core.chip.layouts import C1_HT
from cellsight.core.progress import Silent
from cellsight.evaluation.detector.calls import evaluate_detector, voted_calls
from cellsight.ingest.pictures.blocks import cut_blocks
from cellsight.ingest.pictures.crop_sets import read_crop_sets
from cellsight.ingest.pictures.matching import drawn_template
from cellsight.ingest.pictures.snapshot import cut_snapshot
from cellsight.models.detector.bundle import detect, open_detector
from cellsight.models.onnx_inference import OnnxInference
from cellsight.simulation.demo import demo_inputs
from cellsight.simulation.pictures.chip import Shot, random_occupancy, render_chip
from cellsight.training.detector.imagedoubler import import_weights
from cellsight.training.detector.train import DetectorRecipe, train_detector

GRID = C1_HT.shape
_DECODE = """
import pyvips, sys, time
started, used = time.perf_counter(), time.process_time()
pyvips.Image.new_from_file(sys.argv[1], access="sequential").max()
print(time.perf_counter() - started, time.process_time() - used)
"""


# The real blocks, as other cameras and objectives would have taken them.
CAMERAS = {
    "8 bits": lambda block: block,
    "8 bits, half the gain + 100": lambda block: block // 2 + 100,
    "12 bits": lambda block: np.round(block * (4095 / 255)).astype(np.uint16),
    "12 bits + 32768": lambda block: block * np.uint16(16) + 32768,
    "16 bits + 5000": lambda block: block * np.uint16(230) + 5000,
}


def _resized(factor):
    how = cv2.INTER_AREA if factor < 0.5 else cv2.INTER_CUBIC
    return lambda block: cv2.resize(block, None, fx=factor, fy=factor, interpolation=how)


def _real_run(camera, renamed=False):
    """``renamed`` gives each block another prefix and another site."""
    folder = real_data() / "c1-images"
    labels = pd.read_csv(folder / "labels.csv")
    if renamed:
        labels = labels.assign(row=np.arange(len(labels), 0, -1), col=1)
    with scratch() as name:
        (blocks := Path(name) / "blocks").mkdir()
        for label in labels.itertuples():
            (block,) = (folder / "blocks").glob(f"{label.image_id}.*")
            stem = f"other_{label.row}_{label.col}" if renamed else block.stem
            cv2.imwrite(blocks / f"{stem}.tif", camera(cv2.imread(block, 0)))
        cells = cellsight.run(image=blocks, out=Path(name) / "out").cells()
    return labels.merge(cells, on=["row", "col"], suffixes=("_true", ""))


def _calls_at_a_wrong_scale(factor):
    """The real blocks' calls, had their sites been taken for ``factor`` times their size."""
    blocks, detector = real_data() / "c1-images/blocks", open_detector("c1-ht")
    side = round(CROP * factor)
    cut = cut_blocks("blocks", blocks, C1_HT, cv2.resize(drawn_template(), (side, side)))
    found = detect(detector, OnnxInference(), [crop.pixels for crop in cut.crops])
    return np.array(voted_calls(found, detector.manifest.threshold))


def real():
    runs = {name: _real_run(camera) for name, camera in CAMERAS.items()}
    high, shrunk = runs["8 bits"], _real_run(_resized(0.4))

    def n_changed(cells):
        return (cells["image_call"] != high["image_call"]).sum()

    off = np.hypot(high["x"] - high["x_true"], high["y"] - high["y_true"])
    target("farthest site, px", off.max(), most=8)
    for name, cells, least in (("full size", high, 22), ("40%", shrunk, 19)):
        right, flagged = cells["image_call"] == cells["class"], cells["needs_review"].notna()
        shown = ["image_id", "class", "image_call", "review_priority", "needs_review"]
        print(cells.loc[~right | flagged, shown].to_string(index=False))
        target(f"{name}: right of the 25", right.sum(), least=least)
        singlet = cells["image_call"] == "Singlet"
        print(f"       Singlet calls right: {(singlet & right).sum()} of {singlet.sum()}")
        print(f"       flagged: {flagged[~right].sum()} errors, {flagged[right].sum()} right calls")
        target(f"{name}: wrong Singlets unflagged", (singlet & ~right & ~flagged).sum(), most=1)
    target("calls that change with the camera", sum(map(n_changed, runs.values())), most=0)
    renamed = _real_run(CAMERAS["8 bits"], renamed=True)
    target("calls that change with the names", n_changed(renamed), most=0)
    at_true_scale = _calls_at_a_wrong_scale(1)
    for factor in (0.97, 1.03):
        resized = _real_run(_resized(factor))
        target(f"calls that change in blocks of {factor:.0%}", n_changed(resized), most=1)
        misjudged = (_calls_at_a_wrong_scale(factor) != at_true_scale).sum()
        target(f"calls that change with a fitted scale of {factor:.0%}", misjudged, most=1)


def _score_calls(name, cells):
    """``cells`` are a run's on a rendered chip, with its truth. An Unreadable site counts as wrong."""
    truth = cells["true_occupancy"]
    of_singlets = cells.loc[truth == "Singlet", "image_call"]
    target(f"{name}: right by the picture", (cells["image_call"] == truth).mean(), least=0.92)
    target(f"{name}: single cells called two", (of_singlets == "Doublet").mean(), most=0.06)
    target(f"{name}: right with the counts", (cells["occupancy"] == truth).mean(), least=0.97)
    of_doublets = cells.loc[truth == "Doublet", "image_call"]
    print(f"       {(of_doublets == 'Singlet').mean():.1%} of the doublets called one")
    print(pd.crosstab(truth, [cells["image_call"], cells["occupancy"]]).to_string())


def demo():
    with scratch() as name:
        subprocess.run([*CELLSIGHT, "demo", "--out", name], check=True, capture_output=True)
        cells = pd.read_csv(Path(name) / "cells.csv").merge(pd.read_csv(Path(name) / "truth.csv"))
    _score_calls("demo", cells)
    wrong, flagged = cells["occupancy"] != cells["true_occupancy"], cells["needs_review"].notna()
    by_reason = wrong.groupby(cells["needs_review"].fillna("not flagged")).agg(["size", "sum"])
    print(by_reason.set_axis(["sites", "wrong"], axis=1).to_string())
    target("share of sites that need review", flagged.mean(), most=0.1)
    target("share of wrong verdicts among them", flagged[wrong].mean(), least=0.7)


def others():
    """Four more chips like the demo's, each with its own optics and cells."""
    for seed, scale in ((1, 0.4), (2, 0.4), (3, 1.0), (4, 1.0)):
        with scratch() as name:
            files = {
                Path(name) / file: data for file, data in demo_inputs(GRID, seed, scale).items()
            }
            for path, content in files.items():
                path.write_bytes(content)
            image, counts, truth = files
            options = {"umis": True, "annotator": "none", "analysis": False}
            run = cellsight.run(image=image, counts=counts, out=Path(name) / "out", **options)
            cells = run.cells().merge(pd.read_csv(truth))
        _score_calls(f"chip {seed} at {scale:.0%}", cells)
        wrong = cells["occupancy"] != cells["true_occupancy"]
        flagged = cells["needs_review"].notna()
        print(
            f"       {flagged.mean():.1%} flagged, with {flagged[wrong].sum()} of {wrong.sum()} wrong"
        )


def rendered():
    """Whole chips with random faults. Every fifth is at high magnification."""
    farthest, wrongly_hidden, wrongly_read, accepted = 0, 0, 0, 0
    for seed in range(20):
        rng = np.random.default_rng(100 + seed)
        shot = Shot.random(rng, 0.4 if seed % 5 else 1.0, GRID)
        chip = render_chip(rng, random_occupancy(rng, GRID), shot)
        with scratch() as folder:
            cv2.imwrite(path := Path(folder) / "chip.jpg", chip.picture)
            cut = cut_snapshot(path.name, path, C1_HT, (), None)
            crops, view = cut.crops, cut.view
            seen, hidden = (
                [crop for crop in crops if not crop.unreadable],
                chip.covered | set(shot.blurred),
            )
            off = [
                np.add([c.x, c.y], view.site_size / 2)
                - chip.centres[c.site.row - 1, c.site.col - 1]
                for c in seen
            ]
            farthest = max(farthest, np.hypot(*np.transpose(off)).max())
            wrongly_hidden += len({crop.site for crop in crops if crop.unreadable} - hidden)
            wrongly_read += len({crop.site for crop in seen} & hidden)
            if seed % 5 == 1:
                cv2.imwrite(
                    path,
                    chip.picture[
                        int(chip.centres[0, :, 1].max() + 0.3 * C1_HT.row_pitch * shot.scale) :
                    ],
                )
                try:
                    cut_snapshot(path.name, path, C1_HT, (), None)
                    accepted += 1
                except cellsight.InputError:
                    pass
    # A wrong row or column would be hundreds of pixels off.
    target("farthest visible site of 16,000, px", farthest, most=3)
    target("visible sites called Unreadable", wrongly_hidden, most=0)
    target("hidden sites not called Unreadable", wrongly_read, most=0)
    target("chips accepted with their first row cut off, of 4", accepted, most=0)


def chamber():
    """One model of two epochs a fold, since five of twelve take hours on a CPU."""
    flags = ["--scheme", "leave-one-set-out", "--models", "1", "--epochs", "2"]
    scores = json.loads(
        subprocess.check_output(
            [*CELLSIGHT, "evaluate", "detector", real_data() / "counting-chamber", *flags]
        )
    )
    print(
        "      ",
        {name: fold["balanced_accuracy"] for name, fold in scores["folds"].items()},
        scores["threshold_ranks"],
    )
    target("balanced accuracy, leave-one-set-out", scores["all"]["balanced_accuracy"], least=0.93)


def tuning():
    """`c1-ht` on the counting chamber's last set, after fine-tuning on crops of the other four.

    One of the five networks is trained. The others each take as long again.
    """
    crops = read_crop_sets([real_data() / "counting-chamber"])
    held_out = [crop for crop in crops if crop.image_set == "Image5"]
    pool = [crop for crop in crops if crop.image_set != "Image5"]
    order = np.random.default_rng(0).permutation(len(pool))
    before = evaluate_detector("c1-ht", held_out)["all"]
    print(f"       as it is: {before}")
    recipe = DetectorRecipe(n_models=1, start=open_detector("c1-ht"))
    for n_crops in (50, 200, 800):
        with scratch() as name:
            started = time.process_time()
            train_detector([pool[i] for i in order[:n_crops]], recipe, Path(name) / "own", Silent())
            seconds = time.process_time() - started
            scores = evaluate_detector(f"{name}/own", held_out)["all"]
        print(f"       after {n_crops} crops and {seconds:.0f} CPU seconds: {scores}", flush=True)
        target(f"accuracy after {n_crops} crops", scores["accuracy"], least=before["accuracy"])


def _children_cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def speed():
    rng = np.random.default_rng(0)
    with scratch() as name:
        folder, n_cells = Path(name), random_occupancy(rng, GRID)
        picture = render_chip(
            rng, n_cells, replace(Shot(), scale=1.0, degrees=0.6, drift=10)
        ).picture
        cv2.imwrite(folder / "chip.jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])
        print(f"       {picture.shape} px, {(folder / 'chip.jpg').stat().st_size / 1e6:.0f} MB")
        del picture
        decoded = subprocess.check_output([sys.executable, "-c", _DECODE, folder / "chip.jpg"])
        decoding, decoding_cpu = map(float, decoded.split())
        cpu_before = _children_cpu_seconds()
        whole = measure(*CELLSIGHT, "run", "--image", folder / "chip.jpg", "--out", folder / "out")
        whole_cpu = _children_cpu_seconds() - cpu_before
        timings, cells = (
            json.loads((folder / "out/run.json").read_text())["timings"],
            pd.read_csv(folder / "out/cells.csv"),
        )
        right = np.mean(
            cells["n_cells"].clip(upper=2)
            == n_cells[cells["row"] - 1, cells["col"] - 1].clip(max=2)
        )
        report = (folder / "out/report.html").stat().st_size / 1e6

        weights = folder / "weights.h5"
        subprocess.run(
            [sys.executable, real_data() / "imagedoubler-weights/make_weights.py", weights],
            check=True,
            capture_output=True,
        )
        import_weights([weights] * 5, folder / "imported")
        imported, inference = open_detector(folder / "imported"), OnnxInference()
        crops = [
            cv2.imread(path, 0) for path in sorted((real_data() / "c1-images/crops").iterdir())[:3]
        ]
        detect(imported, inference, crops[:1])
        started = time.perf_counter()
        detect(imported, inference, crops[1:])
        theirs = (time.perf_counter() - started) / 2
    print(
        f"       whole run {whole}; {timings}; decoding alone {decoding:.1f} s; "
        f"imported ensemble {theirs:.1f} s a crop"
    )
    print(f"       {right:.1%} of the rendered sites right")
    target("peak memory, GB", whole.gigabytes, most=1)
    target("whole run over decoding", whole.seconds / decoding, most=8)
    print(f"       CPU seconds: whole run {whole_cpu:.1f}, decoding {decoding_cpu:.2f}")
    target("the same in CPU seconds", whole_cpu / decoding_cpu, most=8)
    target("segmentation over decoding", timings["ingest"] / decoding, most=4)
    target(
        "times faster than the imported ensemble",
        theirs / (timings["doublets"] / len(cells)),
        least=300,
    )
    target("report, MB", report, most=15)


if __name__ == "__main__":
    run_parts(real, demo, others, rendered, chamber, tuning, speed)
