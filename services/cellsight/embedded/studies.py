"""A sample sheet's folder: its studies and its index page, which follow their samples."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from cellsight.core.errors import CellsightError, InputError, reading
from cellsight.core.progress import Progress
from cellsight.embedded.folder import OutFolder, open_out
from cellsight.embedded.runs import run_alone
from cellsight.embedded.stored import open_stored, read_manifest
from cellsight.migrations.folders import listing_from_index
from cellsight.reporting.files import as_json
from cellsight.reporting.notices import with_notice
from cellsight.reporting.page.index import render_index
from cellsight.runs import outputs
from cellsight.runs.result import RunResult, read_result
from cellsight.runs.sources import RUN_STATE, pin
from cellsight.studies.index import Listing, Outcome, Part
from cellsight.studies.members import as_member, changed_members, stale_notice
from cellsight.v1.tasks_pb2 import Member, RunManifest, RunSpec, Source

SHEET = "samplesheet"
_STALE = "stale"


def outcome_of(name: str, folder: str, run: Callable[[], RunResult]) -> Outcome:
    """One part's failure doesn't stop the others."""
    try:
        return Outcome(name, folder, run().record)
    except CellsightError as error:
        return Outcome(name, folder, error=str(error), exit_code=error.exit_code)
    except Exception as error:
        return Outcome(name, folder, error=f"Unexpected {error!r}", exit_code=1)


def member_in(sample: Path, progress: Progress) -> Member:
    """The run in a sample's folder, as an input of a study in a folder beside it."""
    with open_out(sample) as folder:
        run = open_stored(folder, progress)
    member = as_member(run.manifest, run.reviews)
    if member.spec.HasField("reviews"):
        member.spec.reviews.CopyFrom(pin(sample / outputs.REVIEWS))
    # The keys are the sample's store's, and the study has its own.
    way_there = f"../../{sample.name}/{RUN_STATE}/"
    stored = member.spec.stored
    for _, artifacts in stored.outputs.ListFields():
        artifacts.location = way_there + artifacts.location
        artifacts.files.update({name: way_there + key for name, key in artifacts.files.items()})
    stored.results.update({name: way_there + key for name, key in stored.results.items()})
    return member


def _manifest_in(path: Path) -> RunManifest | None:
    with suppress(InputError):
        return read_manifest(OutFolder(path))
    return None


def say_stale(study: Path, notice: str) -> None:
    """Put the notice into the study's own record and report, unless the user has edited them."""
    with suppress(InputError, FileNotFoundError), open_out(study) as folder:
        folder.require_own([outputs.RUN_JSON, outputs.REPORT])
        record = read_result(study).record
        if record["status"] == _STALE:
            return
        record |= {"status": _STALE, "warnings": [notice, *record["warnings"]]}
        page = with_notice((study / outputs.REPORT).read_text(encoding="utf-8"), notice)
        folder.publish_bytes(page.encode(), outputs.REPORT)
        folder.publish_bytes(as_json(record), outputs.RUN_JSON)


class SheetFolder:
    """A sample sheet's folder, which its caller has locked."""

    def __init__(self, root: OutFolder, listing: Listing) -> None:
        self._root = root
        self.path = root.path
        self.listing = listing

    def sample_folders(self) -> dict[str, Path]:
        """Each sample's folder, by its name."""
        return {part.name: self.path / part.folder for part in self.listing.samples}

    def present_outcome(self, part: Part) -> Outcome:
        if part.error or part.refresh_error:
            error = " ".join(filter(None, [part.error, part.refresh_error]))
            return Outcome(part.name, part.folder, error=error)

        def read() -> RunResult:
            with reading(Path(part.folder, outputs.RUN_JSON), "a run's record"):
                return read_result(self.path / part.folder)

        return outcome_of(part.name, part.folder, read)

    def write_index(self) -> None:
        """Write it from each part's run.json as that is now."""
        self._root.state.study = self.listing
        samples = [self.present_outcome(part) for part in self.listing.samples]
        studies = [self.present_outcome(part) for part in self.listing.groups]
        page = render_index(self.listing.name, samples, studies)
        self._root.publish_bytes(page.encode(), outputs.INDEX)

    def mark_stale(self) -> list[Part]:
        """Have each study that isn't current say so, also on the index page. Returns those."""
        folders = self.sample_folders()
        stale = []
        for part in self.listing.groups:
            path = self.path / part.folder
            manifest = _manifest_in(path)
            members = manifest.spec.members if manifest else []
            present = [
                _manifest_in(folders[m.name]) if m.name in folders else None for m in members
            ]
            changed = changed_members(manifest.spec, present) if manifest else []
            part.refresh_error = stale_notice(changed) if changed else ""
            if changed:
                say_stale(path, part.refresh_error)
                stale.append(part)
        self.write_index()
        return stale

    def _analyse_again(self, study: Path, progress: Progress) -> RunResult:
        folders = self.sample_folders()
        spec = read_manifest(OutFolder(study)).spec
        for member in spec.members:
            if member.name not in folders:
                raise InputError(member.name, "is no longer in the sheet", "Run the sheet again")
            member.CopyFrom(member_in(folders[member.name], progress))
        return run_alone(spec, study, progress)

    def refresh(self, progress: Progress) -> list[Outcome]:
        """Analyse each stale study again. Until that has succeeded, it says that it is stale."""
        outcomes = []
        for part in self.mark_stale():
            progress.log(f"Refreshing {part.name}")
            analyse = partial(self._analyse_again, self.path / part.folder, progress)
            outcome = outcome_of(part.name, part.folder, analyse)
            part.refresh_error = outcome.error and f"{part.refresh_error} {outcome.error}"
            self.write_index()
            outcomes.append(outcome)
        return outcomes


def read_listing(folder: OutFolder) -> Listing | None:
    """None if the folder is no sample sheet's."""
    index = folder.path / outputs.INDEX
    if folder.state.study or SHEET not in folder.state.inputs or not index.exists():
        return folder.state.study
    name, _, _ = folder.state.inputs[SHEET]
    return Listing.model_validate(listing_from_index(name, index.read_text(encoding="utf-8")))


@contextmanager
def open_sheet(out: Path, sheet: Source, listing: Listing) -> Iterator[SheetFolder]:
    """Lock the folder that a sample sheet's runs go into."""
    with open_out(out) as root:
        root.require_same_sample({SHEET: sheet})
        root.require_own([outputs.INDEX])
        root.claim({SHEET: sheet})
        yield SheetFolder(root, listing)


@contextmanager
def sheet_around(part: Path) -> Iterator[SheetFolder | None]:
    """Lock the sample sheet's folder that ``part`` lies in, if it is one of that sheet's runs."""
    listing = read_listing(OutFolder(part.parent))
    if listing is None or part.name not in [own.folder for own in listing.parts]:
        yield None
        return
    with open_out(part.parent) as root:
        root.require_own([outputs.INDEX])
        yield SheetFolder(root, read_listing(root) or listing)


def _keep_place(spec: RunSpec, out: Path, given_name: str) -> None:
    """A sample that is run again by itself still has the columns and the place that its sheet gave it."""
    if earlier := _manifest_in(out):
        if given_name not in ("", earlier.spec.sample):
            cause = f"would rename the sample sheet's {earlier.spec.sample}"
            raise InputError(f"--sample {given_name}", cause, "Rename it in the sheet")
        spec.sheet.CopyFrom(earlier.spec.sheet)
        spec.sample = earlier.spec.sample
        spec.attributes.update(earlier.spec.attributes)


def run_spec(spec: RunSpec, out: Path, progress: Progress, given_name: str = "") -> RunResult:
    """Run into ``out``, and refresh the studies that it is a member of. ``given_name`` is `--sample`."""
    out = out.expanduser().absolute()
    with sheet_around(out.resolve()) as sheet:
        if sheet is None:
            return run_alone(spec, out, progress)
        _keep_place(spec, out, given_name)
        result = run_alone(spec, out, progress)
        for part in sheet.listing.samples:
            if part.folder == out.resolve().name:
                part.error = ""
        for study in sheet.refresh(progress):
            if study.error:
                result.record["warnings"].append(f"{study.name} is stale: {study.error}")
        return result
