"""What makes two runs those of one sample, and which reviews are about it. Both modes ask here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike

from cellsight.core.digests import digest_of
from cellsight.core.errors import InputError, examples
from cellsight.v1.tasks_pb2 import RunSpec, Source


def main_inputs(spec: RunSpec) -> dict[str, Source]:
    """The inputs that say which sample it is, by role. A group is known by its name."""
    if spec.members:
        return {"group": Source(name=spec.sample, location=spec.sample, digest=spec.sample)}
    counts = spec.counts.matrix if spec.HasField("counts") else spec.reads.fastq
    inputs = {"image": spec.picture.image, "counts": counts}
    return {role: source for role, source in inputs.items() if source.digest}


def require_same_sample(
    place: str | PathLike[str],
    before: Mapping[str, Source],
    now: Mapping[str, Source],
    instead: str,
) -> None:
    """A sample keeps an input's content or its path, and may gain inputs but not lose them.

    ``place`` holds the results of ``before``, and ``instead`` says how to start afresh.
    """
    kept = [
        role
        for role in before.keys() & now.keys()
        if before[role].location == now[role].location or before[role].digest == now[role].digest
    ]
    names = examples(source.name for source in before.values())
    if before and not kept:
        raise InputError(
            place, f"holds the results of another sample ({names})", instead.capitalize()
        )
    lost = before.keys() - now.keys()
    if lost:
        raise InputError(
            place,
            f"holds results from more inputs ({names})",
            f"Give the {examples(lost)} as well, or {instead}",
        )


@dataclass(frozen=True)
class Subjects:
    """The digests by which a decision says what was looked at.

    A decision holds for as long as that input is one of the sample's. So it outlasts new options,
    models and further inputs, and is never carried over to other cells of the same names.
    """

    # For new decisions about occupancy: the picture's, or else the counts'.
    sites: str
    # For new decisions about cell types: the counts', or blank.
    types: str
    accepted: frozenset[str]


def subjects_of(spec: RunSpec) -> Subjects:
    if spec.members:
        # A member's digest changes with each review of it, and its subject doesn't.
        members = (f"{member.name}\0{member.subject or member.digest}" for member in spec.members)
        group = digest_of(*members)
        return Subjects(sites=group, types=group, accepted=frozenset([group]))
    inputs = main_inputs(spec)
    subject = {role: source.subject or source.digest for role, source in inputs.items()}
    others = [name for s in inputs.values() for name in (s.digest, *s.former_subjects)]
    counts = subject.get("counts", "")
    return Subjects(
        sites=subject.get("image", counts),
        types=counts,
        accepted=frozenset([*subject.values(), *others]),
    )


def inherit_subjects(
    spec: RunSpec, earlier: RunSpec, continues: Callable[[Source, Source], bool]
) -> None:
    """Let the reviews of an ``earlier`` run apply to each input of ``spec`` that ``continues`` that run's."""
    before = main_inputs(earlier)
    for role, source in main_inputs(spec).items():
        was = before.get(role)
        if was and continues(was, source):
            known_by = {was.subject, was.digest, *was.former_subjects}
            source.former_subjects.extend(sorted(known_by - {"", source.subject, source.digest}))
