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
from cellsight.embedded.stored import open_stored, read_manifest, read_reviews
from cellsight.embedded.studies import SheetFolder, read_listing, sheet_around
from cellsight.runs import outputs
from cellsight.runs.identity import subjects_of
from cellsight.runs.manifest import review_spec
from cellsight.runs.review_effects import effect_lines
from cellsight.runs.review_intake import accept_review
from cellsight.runs.reviews import NothingNewError, Reviews
from cellsight.runs.sources import pin
from cellsight.runs.stored import StoredRun
from cellsight.studies.index import Outcome
from cellsight.studies.reviews import shares_by_sample
from cellsight.v1.tasks_pb2 import RunSpec


@dataclass(frozen=True)
class Applied:
    """Says what became of a file's decisions, and lists each run that it changed by its folder."""

    effect: list[str]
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


def _member_folders(study: Path, spec: RunSpec, beside: Mapping[str, Path]) -> dict[str, Path]:
    """Picks a study's members, in its order, from the samples ``beside`` it."""
    for member in spec.members:
        if member.name not in beside:
            raise InputError(
                study,
                f"is a study whose sample {member.name} is not beside it",
                "Use it where the sample sheet's run put it",
            )
    return {member.name: beside[member.name] for member in spec.members}


def _apply(
    file: Path, out: Path, reviewer: str, sheet: SheetFolder | None, progress: Progress
) -> Applied:
    with ExitStack() as locks:
        reviewed = _open(out, locks, progress)
        new = accept_review(file.name, read_review(file), reviewer, reviewed.run)
        if reviewed.run.spec.members:
            beside = sheet.sample_folders() if sheet else {}
            folders = _member_folders(out, reviewed.run.spec, beside)
            samples = {name: _open(path, locks, progress) for name, path in folders.items()}
            runs = {name: sample.run for name, sample in samples.items()}
            shares = shares_by_sample(new, reviewed.run, runs)
        else:
            name = reviewed.run.spec.sample
            samples, shares = {name: reviewed}, {name: new}
        effect = effect_lines((samples[name].run.reviews, share) for name, share in shares.items())
        return Applied(effect, _rewrite(samples, shares, progress))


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
            applied = Applied(effect_lines([]), {})
        studies = {out.parent / study.folder: study for study in sheet.refresh(progress)}
    return replace(applied, outcomes=applied.outcomes | studies)


def _samples_in(path: Path) -> dict[str, Path]:
    """Gives the folders of a sheet's samples by their names, and nothing for any other folder."""
    root = OutFolder(path)
    listing = read_listing(root)
    return SheetFolder(root, listing).sample_folders() if listing else {}


def _reviews_in(path: Path) -> Reviews:
    """Leaves out the decisions that were made on an input that has since changed."""
    folder = OutFolder(path)
    return read_reviews(folder).about(subjects_of(read_manifest(folder).spec).accepted)


def applied_reviews(path: Path) -> dict[str, Reviews]:
    """Reads the decisions of a run, a study or a sheet's folder, by sample. It changes nothing."""
    path = path.expanduser().resolve()
    folders = _samples_in(path)
    if not folders:
        spec = read_manifest(OutFolder(path)).spec
        folders = {spec.sample: path}
        if spec.members:
            folders = _member_folders(path, spec, _samples_in(path.parent))
    return {name: _reviews_in(folder) for name, folder in folders.items()}
