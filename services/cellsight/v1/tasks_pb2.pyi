from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PinnedFile(_message.Message):
    __slots__ = ("path", "size", "version")
    PATH_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    path: str
    size: int
    version: str
    def __init__(self, path: _Optional[str] = ..., size: _Optional[int] = ..., version: _Optional[str] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("name", "location", "digest", "files", "subject", "former_subjects")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    FORMER_SUBJECTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    location: str
    digest: str
    files: _containers.RepeatedCompositeFieldContainer[PinnedFile]
    subject: str
    former_subjects: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., location: _Optional[str] = ..., digest: _Optional[str] = ..., files: _Optional[_Iterable[_Union[PinnedFile, _Mapping]]] = ..., subject: _Optional[str] = ..., former_subjects: _Optional[_Iterable[str]] = ...) -> None: ...

class Artifacts(_message.Message):
    __slots__ = ("key", "location", "files")
    class FilesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    KEY_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    key: str
    location: str
    files: _containers.ScalarMap[str, str]
    def __init__(self, key: _Optional[str] = ..., location: _Optional[str] = ..., files: _Optional[_Mapping[str, str]] = ...) -> None: ...

class PictureInput(_message.Message):
    __slots__ = ("image", "template")
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    image: Source
    template: Source
    def __init__(self, image: _Optional[_Union[Source, _Mapping]] = ..., template: _Optional[_Union[Source, _Mapping]] = ...) -> None: ...

class CountsInput(_message.Message):
    __slots__ = ("matrix",)
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    matrix: Source
    def __init__(self, matrix: _Optional[_Union[Source, _Mapping]] = ...) -> None: ...

class ReadsInput(_message.Message):
    __slots__ = ("fastq", "index", "tx2gene")
    FASTQ_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    TX2GENE_FIELD_NUMBER: _ClassVar[int]
    fastq: Source
    index: Source
    tx2gene: Source
    def __init__(self, fastq: _Optional[_Union[Source, _Mapping]] = ..., index: _Optional[_Union[Source, _Mapping]] = ..., tx2gene: _Optional[_Union[Source, _Mapping]] = ...) -> None: ...

class RunOutputs(_message.Message):
    __slots__ = ("sites", "calls", "counts", "cells", "plan", "labels", "doublets", "rows", "map", "comparison")
    SITES_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    DOUBLETS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    MAP_FIELD_NUMBER: _ClassVar[int]
    COMPARISON_FIELD_NUMBER: _ClassVar[int]
    sites: Artifacts
    calls: Artifacts
    counts: Artifacts
    cells: Artifacts
    plan: Artifacts
    labels: Artifacts
    doublets: Artifacts
    rows: Artifacts
    map: Artifacts
    comparison: Artifacts
    def __init__(self, sites: _Optional[_Union[Artifacts, _Mapping]] = ..., calls: _Optional[_Union[Artifacts, _Mapping]] = ..., counts: _Optional[_Union[Artifacts, _Mapping]] = ..., cells: _Optional[_Union[Artifacts, _Mapping]] = ..., plan: _Optional[_Union[Artifacts, _Mapping]] = ..., labels: _Optional[_Union[Artifacts, _Mapping]] = ..., doublets: _Optional[_Union[Artifacts, _Mapping]] = ..., rows: _Optional[_Union[Artifacts, _Mapping]] = ..., map: _Optional[_Union[Artifacts, _Mapping]] = ..., comparison: _Optional[_Union[Artifacts, _Mapping]] = ...) -> None: ...

class StageOutputs(_message.Message):
    __slots__ = ("outputs", "seconds", "format_version", "results")
    class SecondsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class ResultsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    outputs: RunOutputs
    seconds: _containers.ScalarMap[str, float]
    format_version: int
    results: _containers.ScalarMap[str, str]
    def __init__(self, outputs: _Optional[_Union[RunOutputs, _Mapping]] = ..., seconds: _Optional[_Mapping[str, float]] = ..., format_version: _Optional[int] = ..., results: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Member(_message.Message):
    __slots__ = ("name", "digest", "subject", "types_decided_at", "spec", "input_bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    TYPES_DECIDED_AT_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    INPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    digest: str
    subject: str
    types_decided_at: _containers.RepeatedScalarFieldContainer[str]
    spec: RunSpec
    input_bytes: int
    def __init__(self, name: _Optional[str] = ..., digest: _Optional[str] = ..., subject: _Optional[str] = ..., types_decided_at: _Optional[_Iterable[str]] = ..., spec: _Optional[_Union[RunSpec, _Mapping]] = ..., input_bytes: _Optional[int] = ...) -> None: ...

class SheetPlace(_message.Message):
    __slots__ = ("folder", "study", "study_folder")
    FOLDER_FIELD_NUMBER: _ClassVar[int]
    STUDY_FIELD_NUMBER: _ClassVar[int]
    STUDY_FOLDER_FIELD_NUMBER: _ClassVar[int]
    folder: str
    study: str
    study_folder: str
    def __init__(self, folder: _Optional[str] = ..., study: _Optional[str] = ..., study_folder: _Optional[str] = ...) -> None: ...

class RunSpec(_message.Message):
    __slots__ = ("sample", "picture", "counts", "reads", "columns", "metadata", "reviews", "detector", "annotator", "cells_per_shard", "crops_per_shard", "attributes", "members", "note", "options", "stored", "detector_card", "tags", "tag_counts", "assignments", "sheet", "annotator_is_default")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    REVIEWS_FIELD_NUMBER: _ClassVar[int]
    DETECTOR_FIELD_NUMBER: _ClassVar[int]
    ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
    CELLS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
    CROPS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    DETECTOR_CARD_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    TAG_COUNTS_FIELD_NUMBER: _ClassVar[int]
    ASSIGNMENTS_FIELD_NUMBER: _ClassVar[int]
    SHEET_FIELD_NUMBER: _ClassVar[int]
    ANNOTATOR_IS_DEFAULT_FIELD_NUMBER: _ClassVar[int]
    sample: str
    picture: PictureInput
    counts: CountsInput
    reads: ReadsInput
    columns: Source
    metadata: Source
    reviews: Source
    detector: Source
    annotator: Source
    cells_per_shard: int
    crops_per_shard: int
    attributes: _containers.ScalarMap[str, str]
    members: _containers.RepeatedCompositeFieldContainer[Member]
    note: str
    options: str
    stored: StageOutputs
    detector_card: str
    tags: Source
    tag_counts: Source
    assignments: Source
    sheet: SheetPlace
    annotator_is_default: bool
    def __init__(self, sample: _Optional[str] = ..., picture: _Optional[_Union[PictureInput, _Mapping]] = ..., counts: _Optional[_Union[CountsInput, _Mapping]] = ..., reads: _Optional[_Union[ReadsInput, _Mapping]] = ..., columns: _Optional[_Union[Source, _Mapping]] = ..., metadata: _Optional[_Union[Source, _Mapping]] = ..., reviews: _Optional[_Union[Source, _Mapping]] = ..., detector: _Optional[_Union[Source, _Mapping]] = ..., annotator: _Optional[_Union[Source, _Mapping]] = ..., cells_per_shard: _Optional[int] = ..., crops_per_shard: _Optional[int] = ..., attributes: _Optional[_Mapping[str, str]] = ..., members: _Optional[_Iterable[_Union[Member, _Mapping]]] = ..., note: _Optional[str] = ..., options: _Optional[str] = ..., stored: _Optional[_Union[StageOutputs, _Mapping]] = ..., detector_card: _Optional[str] = ..., tags: _Optional[_Union[Source, _Mapping]] = ..., tag_counts: _Optional[_Union[Source, _Mapping]] = ..., assignments: _Optional[_Union[Source, _Mapping]] = ..., sheet: _Optional[_Union[SheetPlace, _Mapping]] = ..., annotator_is_default: _Optional[bool] = ...) -> None: ...

class IngestPicture(_message.Message):
    __slots__ = ("picture", "crops_per_shard")
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    CROPS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
    picture: PictureInput
    crops_per_shard: int
    def __init__(self, picture: _Optional[_Union[PictureInput, _Mapping]] = ..., crops_per_shard: _Optional[int] = ...) -> None: ...

class IngestCounts(_message.Message):
    __slots__ = ("counts", "cells_per_shard")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    CELLS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
    counts: CountsInput
    cells_per_shard: int
    def __init__(self, counts: _Optional[_Union[CountsInput, _Mapping]] = ..., cells_per_shard: _Optional[int] = ...) -> None: ...

class PlanReads(_message.Message):
    __slots__ = ("reads", "columns")
    READS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    reads: ReadsInput
    columns: Source
    def __init__(self, reads: _Optional[_Union[ReadsInput, _Mapping]] = ..., columns: _Optional[_Union[Source, _Mapping]] = ...) -> None: ...

class QuantifyColumn(_message.Message):
    __slots__ = ("reads", "plan", "shard")
    READS_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    reads: ReadsInput
    plan: Artifacts
    shard: int
    def __init__(self, reads: _Optional[_Union[ReadsInput, _Mapping]] = ..., plan: _Optional[_Union[Artifacts, _Mapping]] = ..., shard: _Optional[int] = ...) -> None: ...

class MergeColumns(_message.Message):
    __slots__ = ("columns", "cells_per_shard")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    CELLS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedCompositeFieldContainer[Artifacts]
    cells_per_shard: int
    def __init__(self, columns: _Optional[_Iterable[_Union[Artifacts, _Mapping]]] = ..., cells_per_shard: _Optional[int] = ...) -> None: ...

class NamedOutputs(_message.Message):
    __slots__ = ("name", "outputs")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    outputs: RunOutputs
    def __init__(self, name: _Optional[str] = ..., outputs: _Optional[_Union[RunOutputs, _Mapping]] = ...) -> None: ...

class MergeCounts(_message.Message):
    __slots__ = ("members",)
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedCompositeFieldContainer[NamedOutputs]
    def __init__(self, members: _Optional[_Iterable[_Union[NamedOutputs, _Mapping]]] = ...) -> None: ...

class MergeCells(_message.Message):
    __slots__ = ("members",)
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedCompositeFieldContainer[NamedOutputs]
    def __init__(self, members: _Optional[_Iterable[_Union[NamedOutputs, _Mapping]]] = ...) -> None: ...

class DetectCells(_message.Message):
    __slots__ = ("sites", "shard", "detector")
    SITES_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    DETECTOR_FIELD_NUMBER: _ClassVar[int]
    sites: Artifacts
    shard: int
    detector: Source
    def __init__(self, sites: _Optional[_Union[Artifacts, _Mapping]] = ..., shard: _Optional[int] = ..., detector: _Optional[_Union[Source, _Mapping]] = ...) -> None: ...

class CallSites(_message.Message):
    __slots__ = ("sites", "detections")
    SITES_FIELD_NUMBER: _ClassVar[int]
    DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    sites: Artifacts
    detections: _containers.RepeatedCompositeFieldContainer[Artifacts]
    def __init__(self, sites: _Optional[_Union[Artifacts, _Mapping]] = ..., detections: _Optional[_Iterable[_Union[Artifacts, _Mapping]]] = ...) -> None: ...

class AssessCells(_message.Message):
    __slots__ = ("sample", "calls", "counts", "columns", "metadata", "attributes", "tags", "tag_counts", "assignments")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    TAG_COUNTS_FIELD_NUMBER: _ClassVar[int]
    ASSIGNMENTS_FIELD_NUMBER: _ClassVar[int]
    sample: str
    calls: Artifacts
    counts: Artifacts
    columns: Source
    metadata: Source
    attributes: _containers.ScalarMap[str, str]
    tags: Source
    tag_counts: Source
    assignments: Source
    def __init__(self, sample: _Optional[str] = ..., calls: _Optional[_Union[Artifacts, _Mapping]] = ..., counts: _Optional[_Union[Artifacts, _Mapping]] = ..., columns: _Optional[_Union[Source, _Mapping]] = ..., metadata: _Optional[_Union[Source, _Mapping]] = ..., attributes: _Optional[_Mapping[str, str]] = ..., tags: _Optional[_Union[Source, _Mapping]] = ..., tag_counts: _Optional[_Union[Source, _Mapping]] = ..., assignments: _Optional[_Union[Source, _Mapping]] = ...) -> None: ...

class FitCorrection(_message.Message):
    __slots__ = ("counts", "cells", "annotator", "annotator_is_default")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
    ANNOTATOR_IS_DEFAULT_FIELD_NUMBER: _ClassVar[int]
    counts: Artifacts
    cells: Artifacts
    annotator: Source
    annotator_is_default: bool
    def __init__(self, counts: _Optional[_Union[Artifacts, _Mapping]] = ..., cells: _Optional[_Union[Artifacts, _Mapping]] = ..., annotator: _Optional[_Union[Source, _Mapping]] = ..., annotator_is_default: _Optional[bool] = ...) -> None: ...

class DrawCells(_message.Message):
    __slots__ = ("counts", "plan", "shard", "annotator")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
    counts: Artifacts
    plan: Artifacts
    shard: int
    annotator: Source
    def __init__(self, counts: _Optional[_Union[Artifacts, _Mapping]] = ..., plan: _Optional[_Union[Artifacts, _Mapping]] = ..., shard: _Optional[int] = ..., annotator: _Optional[_Union[Source, _Mapping]] = ...) -> None: ...

class ClassifyCells(_message.Message):
    __slots__ = ("images", "annotator")
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
    images: Artifacts
    annotator: Source
    def __init__(self, images: _Optional[_Union[Artifacts, _Mapping]] = ..., annotator: _Optional[_Union[Source, _Mapping]] = ...) -> None: ...

class JoinLabels(_message.Message):
    __slots__ = ("plan", "shards", "annotator")
    PLAN_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
    plan: Artifacts
    shards: _containers.RepeatedCompositeFieldContainer[Artifacts]
    annotator: Source
    def __init__(self, plan: _Optional[_Union[Artifacts, _Mapping]] = ..., shards: _Optional[_Iterable[_Union[Artifacts, _Mapping]]] = ..., annotator: _Optional[_Union[Source, _Mapping]] = ...) -> None: ...

class CheckDesign(_message.Message):
    __slots__ = ("cells",)
    CELLS_FIELD_NUMBER: _ClassVar[int]
    cells: Artifacts
    def __init__(self, cells: _Optional[_Union[Artifacts, _Mapping]] = ...) -> None: ...

class ScoreDoublets(_message.Message):
    __slots__ = ("counts", "cells", "labels")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    counts: Artifacts
    cells: Artifacts
    labels: Artifacts
    def __init__(self, counts: _Optional[_Union[Artifacts, _Mapping]] = ..., cells: _Optional[_Union[Artifacts, _Mapping]] = ..., labels: _Optional[_Union[Artifacts, _Mapping]] = ...) -> None: ...

class FinishCells(_message.Message):
    __slots__ = ("inputs", "reviews", "subjects", "sites_subject")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    REVIEWS_FIELD_NUMBER: _ClassVar[int]
    SUBJECTS_FIELD_NUMBER: _ClassVar[int]
    SITES_SUBJECT_FIELD_NUMBER: _ClassVar[int]
    inputs: RunOutputs
    reviews: Source
    subjects: _containers.RepeatedScalarFieldContainer[str]
    sites_subject: str
    def __init__(self, inputs: _Optional[_Union[RunOutputs, _Mapping]] = ..., reviews: _Optional[_Union[Source, _Mapping]] = ..., subjects: _Optional[_Iterable[str]] = ..., sites_subject: _Optional[str] = ...) -> None: ...

class MapCells(_message.Message):
    __slots__ = ("inputs",)
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    inputs: RunOutputs
    def __init__(self, inputs: _Optional[_Union[RunOutputs, _Mapping]] = ...) -> None: ...

class CompareCells(_message.Message):
    __slots__ = ("inputs",)
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    inputs: RunOutputs
    def __init__(self, inputs: _Optional[_Union[RunOutputs, _Mapping]] = ...) -> None: ...

class UpgradeOutputs(_message.Message):
    __slots__ = ("inputs", "annotator", "files")
    class FilesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    inputs: RunOutputs
    annotator: Source
    files: _containers.ScalarMap[str, str]
    def __init__(self, inputs: _Optional[_Union[RunOutputs, _Mapping]] = ..., annotator: _Optional[_Union[Source, _Mapping]] = ..., files: _Optional[_Mapping[str, str]] = ...) -> None: ...

class WriteResults(_message.Message):
    __slots__ = ("spec", "inputs", "seconds")
    class SecondsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SPEC_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    spec: RunSpec
    inputs: RunOutputs
    seconds: _containers.ScalarMap[str, float]
    def __init__(self, spec: _Optional[_Union[RunSpec, _Mapping]] = ..., inputs: _Optional[_Union[RunOutputs, _Mapping]] = ..., seconds: _Optional[_Mapping[str, float]] = ...) -> None: ...

class WriteReport(_message.Message):
    __slots__ = ("run", "results")
    RUN_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    run: WriteResults
    results: Artifacts
    def __init__(self, run: _Optional[_Union[WriteResults, _Mapping]] = ..., results: _Optional[_Union[Artifacts, _Mapping]] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("key", "options", "ingest_picture", "ingest_counts", "plan_reads", "quantify_column", "merge_columns", "detect_cells", "call_sites", "assess_cells", "fit_correction", "draw_cells", "classify_cells", "join_labels", "write_results", "write_report", "merge_counts", "merge_cells", "check_design", "score_doublets", "finish_cells", "map_cells", "compare_cells", "upgrade_outputs")
    KEY_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    INGEST_PICTURE_FIELD_NUMBER: _ClassVar[int]
    INGEST_COUNTS_FIELD_NUMBER: _ClassVar[int]
    PLAN_READS_FIELD_NUMBER: _ClassVar[int]
    QUANTIFY_COLUMN_FIELD_NUMBER: _ClassVar[int]
    MERGE_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    DETECT_CELLS_FIELD_NUMBER: _ClassVar[int]
    CALL_SITES_FIELD_NUMBER: _ClassVar[int]
    ASSESS_CELLS_FIELD_NUMBER: _ClassVar[int]
    FIT_CORRECTION_FIELD_NUMBER: _ClassVar[int]
    DRAW_CELLS_FIELD_NUMBER: _ClassVar[int]
    CLASSIFY_CELLS_FIELD_NUMBER: _ClassVar[int]
    JOIN_LABELS_FIELD_NUMBER: _ClassVar[int]
    WRITE_RESULTS_FIELD_NUMBER: _ClassVar[int]
    WRITE_REPORT_FIELD_NUMBER: _ClassVar[int]
    MERGE_COUNTS_FIELD_NUMBER: _ClassVar[int]
    MERGE_CELLS_FIELD_NUMBER: _ClassVar[int]
    CHECK_DESIGN_FIELD_NUMBER: _ClassVar[int]
    SCORE_DOUBLETS_FIELD_NUMBER: _ClassVar[int]
    FINISH_CELLS_FIELD_NUMBER: _ClassVar[int]
    MAP_CELLS_FIELD_NUMBER: _ClassVar[int]
    COMPARE_CELLS_FIELD_NUMBER: _ClassVar[int]
    UPGRADE_OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    key: str
    options: str
    ingest_picture: IngestPicture
    ingest_counts: IngestCounts
    plan_reads: PlanReads
    quantify_column: QuantifyColumn
    merge_columns: MergeColumns
    detect_cells: DetectCells
    call_sites: CallSites
    assess_cells: AssessCells
    fit_correction: FitCorrection
    draw_cells: DrawCells
    classify_cells: ClassifyCells
    join_labels: JoinLabels
    write_results: WriteResults
    write_report: WriteReport
    merge_counts: MergeCounts
    merge_cells: MergeCells
    check_design: CheckDesign
    score_doublets: ScoreDoublets
    finish_cells: FinishCells
    map_cells: MapCells
    compare_cells: CompareCells
    upgrade_outputs: UpgradeOutputs
    def __init__(self, key: _Optional[str] = ..., options: _Optional[str] = ..., ingest_picture: _Optional[_Union[IngestPicture, _Mapping]] = ..., ingest_counts: _Optional[_Union[IngestCounts, _Mapping]] = ..., plan_reads: _Optional[_Union[PlanReads, _Mapping]] = ..., quantify_column: _Optional[_Union[QuantifyColumn, _Mapping]] = ..., merge_columns: _Optional[_Union[MergeColumns, _Mapping]] = ..., detect_cells: _Optional[_Union[DetectCells, _Mapping]] = ..., call_sites: _Optional[_Union[CallSites, _Mapping]] = ..., assess_cells: _Optional[_Union[AssessCells, _Mapping]] = ..., fit_correction: _Optional[_Union[FitCorrection, _Mapping]] = ..., draw_cells: _Optional[_Union[DrawCells, _Mapping]] = ..., classify_cells: _Optional[_Union[ClassifyCells, _Mapping]] = ..., join_labels: _Optional[_Union[JoinLabels, _Mapping]] = ..., write_results: _Optional[_Union[WriteResults, _Mapping]] = ..., write_report: _Optional[_Union[WriteReport, _Mapping]] = ..., merge_counts: _Optional[_Union[MergeCounts, _Mapping]] = ..., merge_cells: _Optional[_Union[MergeCells, _Mapping]] = ..., check_design: _Optional[_Union[CheckDesign, _Mapping]] = ..., score_doublets: _Optional[_Union[ScoreDoublets, _Mapping]] = ..., finish_cells: _Optional[_Union[FinishCells, _Mapping]] = ..., map_cells: _Optional[_Union[MapCells, _Mapping]] = ..., compare_cells: _Optional[_Union[CompareCells, _Mapping]] = ..., upgrade_outputs: _Optional[_Union[UpgradeOutputs, _Mapping]] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ("outputs", "shards", "seconds", "checksums", "subject")
    class ChecksumsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    CHECKSUMS_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    outputs: Artifacts
    shards: int
    seconds: float
    checksums: _containers.ScalarMap[str, str]
    subject: str
    def __init__(self, outputs: _Optional[_Union[Artifacts, _Mapping]] = ..., shards: _Optional[int] = ..., seconds: _Optional[float] = ..., checksums: _Optional[_Mapping[str, str]] = ..., subject: _Optional[str] = ...) -> None: ...

class RunManifest(_message.Message):
    __slots__ = ("format_version", "spec", "stages", "results", "tasks")
    class ResultsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    spec: RunSpec
    stages: StageOutputs
    results: _containers.ScalarMap[str, str]
    tasks: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, format_version: _Optional[int] = ..., spec: _Optional[_Union[RunSpec, _Mapping]] = ..., stages: _Optional[_Union[StageOutputs, _Mapping]] = ..., results: _Optional[_Mapping[str, str]] = ..., tasks: _Optional[_Iterable[str]] = ...) -> None: ...
