"""Runs the whole pipeline on the demo's inputs."""

from pathlib import Path

from cellsight.core.errors import InputError
from cellsight.core.progress import Progress
from cellsight.core.settings import Settings, from_environment
from cellsight.embedded.folder import open_out
from cellsight.embedded.runs import run_in
from cellsight.runs.options import RunOptions
from cellsight.runs.result import RunResult
from cellsight.runs.spec import make_spec
from cellsight.simulation.demo import WHAT_IS_SIMULATED, demo_inputs


def run_demo(out: Path, grid: tuple[int, int], progress: Progress) -> RunResult:
    with open_out(out) as folder:
        progress.update("Rendering a chip", 0, 1)
        files = demo_inputs(grid)
        progress.update("Rendering a chip", 1, 1)
        if any(name not in files for name, _, _ in folder.state.inputs.values()):
            raise InputError(
                out, "holds the results of another sample", "Give --out another folder"
            )
        folder.require_own(files)
        for name, content in files.items():
            folder.publish_bytes(content, name)
        image, counts, truth = (folder.path / name for name in files)
        options = RunOptions(
            image=image, counts=counts, metadata=truth, annotator="pbmc", grid=grid, umis=True
        )
        spec = make_spec(options, from_environment(Settings))
        spec.note = WHAT_IS_SIMULATED
        return run_in(folder, spec, progress)
