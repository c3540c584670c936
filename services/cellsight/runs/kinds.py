"""The kinds of task, and the key by which a task is known."""

from typing import NamedTuple

from google.protobuf.message import Message

from cellsight.core.digests import digest_of
from cellsight.v1 import tasks_pb2 as pb


class Kind(NamedTuple):
    # The package whose `stage.py` has a function of the kind's name.
    package: str
    doing: str
    # Raise it whenever the same inputs would give other outputs. Reruns then do this kind of task
    # again, with all that follow from it, and keep the rest.
    version: int

    @property
    def stage(self) -> str:
        """The service that does it on a cluster."""
        return "reporting" if self.package in ("analysis", "migrations") else self.package


KINDS = {
    "ingest_picture": Kind("ingest", "Finding capture sites", version=3),
    "ingest_counts": Kind("ingest", "Reading counts", version=3),
    "plan_reads": Kind("ingest", "Listing reads", version=2),
    "quantify_column": Kind("ingest", "Quantifying columns", version=2),
    "merge_columns": Kind("ingest", "Merging columns", version=3),
    "merge_counts": Kind("ingest", "Merging the samples' counts", version=1),
    "merge_cells": Kind("ingest", "Merging the samples' cells", version=1),
    "detect_cells": Kind("doublets", "Detecting cells", version=3),
    "call_sites": Kind("doublets", "Calling sites", version=3),
    "assess_cells": Kind("expression", "Checking quality", version=4),
    "check_design": Kind("analysis", "Checking the comparison", version=1),
    "fit_correction": Kind("expression", "Matching genes", version=4),
    "draw_cells": Kind("imaging", "Drawing cells", version=3),
    "classify_cells": Kind("annotation", "Classifying cells", version=3),
    "join_labels": Kind("annotation", "Joining labels", version=3),
    "score_doublets": Kind("expression", "Finding doublets", version=1),
    "upgrade_outputs": Kind("migrations", "Upgrading stored outputs", version=1),
    "finish_cells": Kind("expression", "Deciding on each cell", version=1),
    "map_cells": Kind("analysis", "Mapping cells", version=1),
    "compare_cells": Kind("analysis", "Comparing samples", version=1),
    "write_results": Kind("reporting", "Writing results", version=5),
    "write_report": Kind("reporting", "Writing the report", version=5),
}
STAGES = tuple(dict.fromkeys(kind.stage for kind in KINDS.values()))
# The kinds whose outputs are the users' results.
WRITING_RESULTS = ("write_results", "write_report")
# The kinds that a review does again.
AFTER_REVIEWS = ("finish_cells", "map_cells", "compare_cells", *WRITING_RESULTS)
_INCIDENTAL = ("location", "files", "seconds")


def kind_of(task: pb.Task) -> str:
    return str(task.WhichOneof("kind"))


def kind_of_key(key: str) -> str:
    return key.partition("-")[0]


def clear_incidental(message: Message) -> None:
    """Clear the fields that say where things lie and how long they took, at any depth."""
    for descriptor, value in message.ListFields():
        if descriptor.name in _INCIDENTAL:
            message.ClearField(descriptor.name)
        elif isinstance(value, Message):
            clear_incidental(value)
        elif descriptor.message_type and not descriptor.message_type.GetOptions().map_entry:
            for item in value:
                clear_incidental(item)


def task_key(task: pb.Task) -> str:
    """Derives from the task's inputs, model, settings and kind's version, and from nothing else."""
    essence = pb.Task()
    essence.CopyFrom(task)
    essence.ClearField("key")
    clear_incidental(essence)
    kind = kind_of(task)
    digest = digest_of(str(KINDS[kind].version), essence.SerializeToString(deterministic=True))
    return f"{kind}-{digest[:24]}"
