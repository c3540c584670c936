"""Applies a review to a run folder, and to whatever was made from that run."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from cellsight.core import limits
from cellsight.core.errors import InputError, reading
from cellsight.core.progress import Progress
from cellsight.embedded.folder import OutFolder, open_out
from cellsight.embedded.runs import compute, publish_computed
from cellsight.embedded.stored import open_stored
from cellsight.embedded.studies import SheetFolder, sheet_around
from cellsight.runs import outputs
from cellsight.runs.manifest import review_spec
from cellsight.runs.review_intake import accept_review, shares_by_sample
from cellsight.runs.reviews import NothingNewError, Reviews
from cellsight.runs.sources import pin
from cellsight.runs.stored import StoredRun
from cellsight.studies.index import Outcome


@dataclass(frozen=True)
class Applied:
    """How many decisions a file held, and each run that it changed, by the path of its folder."""

    n_decisions: int
    outcomes: dict[Path, Outcome]


@dataclass(frozen=True)
class _Opened:
    folder: OutFolder
    run: StoredRun


def read_review(file: Path) -> bytes:
    with reading(file, "a review file"):
        limits.require_at_most(file.name, file.stat().st_size, limits.SMALL_FILE_BYTES, "bytes")
        return file.read_bytes()


def _open(path: Path, locks: ExitStack, progress: Progress) -> _Opened:
    folder = locks.enter_context(open_out(path))
    folder.require_own(outputs.RESULTS)
    return _Opened(folder, open_stored(folder, progress))


def _rewrite(
    samples: Mapping[str, _Opened], new: Mapping[str, Reviews], progress: Progress
) -> dict[Path, Outcome]:
    """Nothing is replaced until every sample's new results are whole."""
    computed = []
    for name, reviews in new.items():
        folder, run = samples[name].folder, samples[name].run
        staged = folder.stage(run.reviews.with_those_of(reviews).to_bytes(), outputs.REVIEWS)
        spec = review_spec(run.manifest, pin(staged))
        computed.append((folder, staged, spec, compute(folder, spec, progress)))
    outcomes = {}
    for folder, staged, spec, plan in computed:
        folder.publish(staged, outputs.REVIEWS)
        assert plan.spec is not None
        plan.spec.reviews.location = str(folder.path / outputs.REVIEWS)
        record = publish_computed(folder, spec, plan).record
        outcomes[folder.path] = Outcome(spec.sample, folder.path.name, record)
    return outcomes


def _open_members(
    group: _Opened, folders: Mapping[str, Path], locks: ExitStack, progress: Progress
) -> dict[str, _Opened]:
    members = {}
    for member in group.run.spec.members:
        if member.name not in folders:
            raise InputError(
                group.folder.path,
                f"is a group whose sample {member.name} is not beside it",
                "Review it where the sample sheet's run put it",
            )
        members[member.name] = _open(folders[member.name], locks, progress)
    return members


def _apply(
    file: Path, out: Path, reviewer: str, sheet: SheetFolder | None, progress: Progress
) -> Applied:
    with ExitStack() as locks:
        reviewed = _open(out, locks, progress)
        new = accept_review(file.name, read_review(file), reviewer, reviewed.run)
        if reviewed.run.spec.members:
            folders = sheet.sample_folders() if sheet else {}
            samples = _open_members(reviewed, folders, locks, progress)
            runs = {name: sample.run for name, sample in samples.items()}
            shares = shares_by_sample(new, reviewed.run, runs)
        else:
            name = reviewed.run.spec.sample
            samples, shares = {name: reviewed}, {name: new}
        return Applied(len(new), _rewrite(samples, shares, progress))


def apply_review(file: Path, out: Path, reviewer: str, progress: Progress) -> Applied:
    """Record the file's decisions and write the results again. A refused file changes nothing.

    Decisions are kept with the samples that they are about, also those made in a study's report.
    """
    out = out.expanduser().resolve()
    with sheet_around(out) as sheet:
        if sheet is None:
            return _apply(file, out, reviewer, None, progress)
        try:
            applied = _apply(file, out, reviewer, sheet, progress)
        except NothingNewError:
            # The same command again finishes a review whose refresh was interrupted.
            if not sheet.mark_stale():
                raise
            applied = Applied(0, {})
        studies = {out.parent / study.folder: study for study in sheet.refresh(progress)}
    return replace(applied, outcomes=applied.outcomes | studies)
