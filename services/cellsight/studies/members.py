"""A study's members, and whether the study was made from their present results."""

from collections.abc import Iterable

from cellsight.core.errors import InputError, examples
from cellsight.runs.identity import subjects_of
from cellsight.runs.manifest import stored_spec
from cellsight.runs.planner import inputs_of
from cellsight.runs.reviews import Reviews
from cellsight.v1.tasks_pb2 import Member, RunManifest, RunSpec


def as_member(sample: RunManifest, reviews: Reviews) -> Member:
    """A sample's finished run, with all ``reviews`` that it has applied, as an input of a study."""
    outputs = sample.stages.outputs
    if not outputs.HasField("counts"):
        raise InputError(sample.spec.sample, "has no counts", "Leave it out of the study")
    spec = stored_spec(sample)
    input_bytes = sum(file.size for file in (*spec.counts.matrix.files, *spec.reads.fastq.files))
    # All members go into one message, and the study opens none of their inputs.
    for role, source in inputs_of(spec).items():
        if role != "reviews":
            source.ClearField("files")
    return Member(
        name=spec.sample,
        digest=outputs.rows.key or outputs.cells.key,
        subject=subjects_of(spec).types,
        types_decided_at=Reviews(cell_types=reviews.cell_types).times(),
        spec=spec,
        input_bytes=input_bytes,
    )


def require_distinct(members: Iterable[Member]) -> None:
    """The same counts under two names would pass for two replicates."""
    first_with: dict[str, str] = {}
    for member in members:
        if member.subject in first_with:
            cause = f"has the same counts as {first_with[member.subject]}"
            raise InputError(member.name, cause, "Give each sample of a study once")
        first_with[member.subject] = member.name


def has_changed(member: Member, present: RunManifest) -> bool:
    """The key of a run's final rows is a digest of all that a study takes from the run."""
    return member.spec.stored.outputs.rows.key != present.stages.outputs.rows.key


def changed_members(study: RunSpec, present: Iterable[RunManifest | None]) -> list[str]:
    """The members whose results aren't those that ``study`` was made from. With none, it is current.

    ``present`` is in the members' order. A member that has been deleted has None, and can't change.
    """
    pairs = zip(study.members, present, strict=True)
    return [member.name for member, now in pairs if now and has_changed(member, now)]


def stale_notice(changed: Iterable[str]) -> str:
    return f"This study is stale: its results predate those of {examples(changed, 8)}."
