from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Released(_message.Message):
    __slots__ = ()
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
        __slots__ = ("name", "location", "digest", "files")
        NAME_FIELD_NUMBER: _ClassVar[int]
        LOCATION_FIELD_NUMBER: _ClassVar[int]
        DIGEST_FIELD_NUMBER: _ClassVar[int]
        FILES_FIELD_NUMBER: _ClassVar[int]
        name: str
        location: str
        digest: str
        files: _containers.RepeatedCompositeFieldContainer[Released.PinnedFile]
        def __init__(self, name: _Optional[str] = ..., location: _Optional[str] = ..., digest: _Optional[str] = ..., files: _Optional[_Iterable[_Union[Released.PinnedFile, _Mapping]]] = ...) -> None: ...
    class Artifacts(_message.Message):
        __slots__ = ("key", "location")
        KEY_FIELD_NUMBER: _ClassVar[int]
        LOCATION_FIELD_NUMBER: _ClassVar[int]
        key: str
        location: str
        def __init__(self, key: _Optional[str] = ..., location: _Optional[str] = ...) -> None: ...
    class PictureInput(_message.Message):
        __slots__ = ("image", "rows", "columns", "margins", "template")
        IMAGE_FIELD_NUMBER: _ClassVar[int]
        ROWS_FIELD_NUMBER: _ClassVar[int]
        COLUMNS_FIELD_NUMBER: _ClassVar[int]
        MARGINS_FIELD_NUMBER: _ClassVar[int]
        TEMPLATE_FIELD_NUMBER: _ClassVar[int]
        image: Released.Source
        rows: int
        columns: int
        margins: _containers.RepeatedScalarFieldContainer[int]
        template: Released.Source
        def __init__(self, image: _Optional[_Union[Released.Source, _Mapping]] = ..., rows: _Optional[int] = ..., columns: _Optional[int] = ..., margins: _Optional[_Iterable[int]] = ..., template: _Optional[_Union[Released.Source, _Mapping]] = ...) -> None: ...
    class CountsInput(_message.Message):
        __slots__ = ("matrix", "layer", "genes_in")
        MATRIX_FIELD_NUMBER: _ClassVar[int]
        LAYER_FIELD_NUMBER: _ClassVar[int]
        GENES_IN_FIELD_NUMBER: _ClassVar[int]
        matrix: Released.Source
        layer: str
        genes_in: str
        def __init__(self, matrix: _Optional[_Union[Released.Source, _Mapping]] = ..., layer: _Optional[str] = ..., genes_in: _Optional[str] = ...) -> None: ...
    class ReadsInput(_message.Message):
        __slots__ = ("fastq", "index", "tx2gene")
        FASTQ_FIELD_NUMBER: _ClassVar[int]
        INDEX_FIELD_NUMBER: _ClassVar[int]
        TX2GENE_FIELD_NUMBER: _ClassVar[int]
        fastq: Released.Source
        index: Released.Source
        tx2gene: Released.Source
        def __init__(self, fastq: _Optional[_Union[Released.Source, _Mapping]] = ..., index: _Optional[_Union[Released.Source, _Mapping]] = ..., tx2gene: _Optional[_Union[Released.Source, _Mapping]] = ...) -> None: ...
    class QcLimits(_message.Message):
        __slots__ = ("min_genes", "max_genes", "max_mito")
        MIN_GENES_FIELD_NUMBER: _ClassVar[int]
        MAX_GENES_FIELD_NUMBER: _ClassVar[int]
        MAX_MITO_FIELD_NUMBER: _ClassVar[int]
        min_genes: int
        max_genes: int
        max_mito: float
        def __init__(self, min_genes: _Optional[int] = ..., max_genes: _Optional[int] = ..., max_mito: _Optional[float] = ...) -> None: ...
    class AnalysisOptions(_message.Message):
        __slots__ = ("enabled", "compare", "trajectory_root")
        ENABLED_FIELD_NUMBER: _ClassVar[int]
        COMPARE_FIELD_NUMBER: _ClassVar[int]
        TRAJECTORY_ROOT_FIELD_NUMBER: _ClassVar[int]
        enabled: bool
        compare: str
        trajectory_root: str
        def __init__(self, enabled: _Optional[bool] = ..., compare: _Optional[str] = ..., trajectory_root: _Optional[str] = ...) -> None: ...
    class RunSpec(_message.Message):
        __slots__ = ("sample", "picture", "counts", "reads", "columns", "metadata", "reviews", "detector", "annotator", "threshold", "qc", "batch_correction", "batch_key", "unknown_quota", "analysis", "cells_per_shard", "crops_per_shard", "attributes", "umis", "code", "members", "note")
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
        THRESHOLD_FIELD_NUMBER: _ClassVar[int]
        QC_FIELD_NUMBER: _ClassVar[int]
        BATCH_CORRECTION_FIELD_NUMBER: _ClassVar[int]
        BATCH_KEY_FIELD_NUMBER: _ClassVar[int]
        UNKNOWN_QUOTA_FIELD_NUMBER: _ClassVar[int]
        ANALYSIS_FIELD_NUMBER: _ClassVar[int]
        CELLS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
        CROPS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
        ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
        UMIS_FIELD_NUMBER: _ClassVar[int]
        CODE_FIELD_NUMBER: _ClassVar[int]
        MEMBERS_FIELD_NUMBER: _ClassVar[int]
        NOTE_FIELD_NUMBER: _ClassVar[int]
        sample: str
        picture: Released.PictureInput
        counts: Released.CountsInput
        reads: Released.ReadsInput
        columns: Released.Source
        metadata: Released.Source
        reviews: Released.Source
        detector: Released.Source
        annotator: Released.Source
        threshold: float
        qc: Released.QcLimits
        batch_correction: str
        batch_key: str
        unknown_quota: float
        analysis: Released.AnalysisOptions
        cells_per_shard: int
        crops_per_shard: int
        attributes: _containers.ScalarMap[str, str]
        umis: bool
        code: str
        members: _containers.RepeatedCompositeFieldContainer[Released.Source]
        note: str
        def __init__(self, sample: _Optional[str] = ..., picture: _Optional[_Union[Released.PictureInput, _Mapping]] = ..., counts: _Optional[_Union[Released.CountsInput, _Mapping]] = ..., reads: _Optional[_Union[Released.ReadsInput, _Mapping]] = ..., columns: _Optional[_Union[Released.Source, _Mapping]] = ..., metadata: _Optional[_Union[Released.Source, _Mapping]] = ..., reviews: _Optional[_Union[Released.Source, _Mapping]] = ..., detector: _Optional[_Union[Released.Source, _Mapping]] = ..., annotator: _Optional[_Union[Released.Source, _Mapping]] = ..., threshold: _Optional[float] = ..., qc: _Optional[_Union[Released.QcLimits, _Mapping]] = ..., batch_correction: _Optional[str] = ..., batch_key: _Optional[str] = ..., unknown_quota: _Optional[float] = ..., analysis: _Optional[_Union[Released.AnalysisOptions, _Mapping]] = ..., cells_per_shard: _Optional[int] = ..., crops_per_shard: _Optional[int] = ..., attributes: _Optional[_Mapping[str, str]] = ..., umis: _Optional[bool] = ..., code: _Optional[str] = ..., members: _Optional[_Iterable[_Union[Released.Source, _Mapping]]] = ..., note: _Optional[str] = ...) -> None: ...
    class IngestPicture(_message.Message):
        __slots__ = ("picture", "crops_per_shard")
        PICTURE_FIELD_NUMBER: _ClassVar[int]
        CROPS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
        picture: Released.PictureInput
        crops_per_shard: int
        def __init__(self, picture: _Optional[_Union[Released.PictureInput, _Mapping]] = ..., crops_per_shard: _Optional[int] = ...) -> None: ...
    class IngestCounts(_message.Message):
        __slots__ = ("counts", "cells_per_shard")
        COUNTS_FIELD_NUMBER: _ClassVar[int]
        CELLS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
        counts: Released.CountsInput
        cells_per_shard: int
        def __init__(self, counts: _Optional[_Union[Released.CountsInput, _Mapping]] = ..., cells_per_shard: _Optional[int] = ...) -> None: ...
    class PlanReads(_message.Message):
        __slots__ = ("reads", "columns")
        READS_FIELD_NUMBER: _ClassVar[int]
        COLUMNS_FIELD_NUMBER: _ClassVar[int]
        reads: Released.ReadsInput
        columns: Released.Source
        def __init__(self, reads: _Optional[_Union[Released.ReadsInput, _Mapping]] = ..., columns: _Optional[_Union[Released.Source, _Mapping]] = ...) -> None: ...
    class QuantifyColumn(_message.Message):
        __slots__ = ("reads", "plan", "shard")
        READS_FIELD_NUMBER: _ClassVar[int]
        PLAN_FIELD_NUMBER: _ClassVar[int]
        SHARD_FIELD_NUMBER: _ClassVar[int]
        reads: Released.ReadsInput
        plan: Released.Artifacts
        shard: int
        def __init__(self, reads: _Optional[_Union[Released.ReadsInput, _Mapping]] = ..., plan: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., shard: _Optional[int] = ...) -> None: ...
    class MergeColumns(_message.Message):
        __slots__ = ("columns", "cells_per_shard")
        COLUMNS_FIELD_NUMBER: _ClassVar[int]
        CELLS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
        columns: _containers.RepeatedCompositeFieldContainer[Released.Artifacts]
        cells_per_shard: int
        def __init__(self, columns: _Optional[_Iterable[_Union[Released.Artifacts, _Mapping]]] = ..., cells_per_shard: _Optional[int] = ...) -> None: ...
    class MergeSamples(_message.Message):
        __slots__ = ("members", "cells_per_shard")
        MEMBERS_FIELD_NUMBER: _ClassVar[int]
        CELLS_PER_SHARD_FIELD_NUMBER: _ClassVar[int]
        members: _containers.RepeatedCompositeFieldContainer[Released.Source]
        cells_per_shard: int
        def __init__(self, members: _Optional[_Iterable[_Union[Released.Source, _Mapping]]] = ..., cells_per_shard: _Optional[int] = ...) -> None: ...
    class DetectCells(_message.Message):
        __slots__ = ("sites", "shard", "detector")
        SITES_FIELD_NUMBER: _ClassVar[int]
        SHARD_FIELD_NUMBER: _ClassVar[int]
        DETECTOR_FIELD_NUMBER: _ClassVar[int]
        sites: Released.Artifacts
        shard: int
        detector: Released.Source
        def __init__(self, sites: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., shard: _Optional[int] = ..., detector: _Optional[_Union[Released.Source, _Mapping]] = ...) -> None: ...
    class CallSites(_message.Message):
        __slots__ = ("sites", "detections", "threshold")
        SITES_FIELD_NUMBER: _ClassVar[int]
        DETECTIONS_FIELD_NUMBER: _ClassVar[int]
        THRESHOLD_FIELD_NUMBER: _ClassVar[int]
        sites: Released.Artifacts
        detections: _containers.RepeatedCompositeFieldContainer[Released.Artifacts]
        threshold: float
        def __init__(self, sites: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., detections: _Optional[_Iterable[_Union[Released.Artifacts, _Mapping]]] = ..., threshold: _Optional[float] = ...) -> None: ...
    class AssessCells(_message.Message):
        __slots__ = ("sample", "calls", "counts", "columns", "metadata", "reviews", "subject", "qc", "analysis", "batch_key", "attributes", "umis")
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
        REVIEWS_FIELD_NUMBER: _ClassVar[int]
        SUBJECT_FIELD_NUMBER: _ClassVar[int]
        QC_FIELD_NUMBER: _ClassVar[int]
        ANALYSIS_FIELD_NUMBER: _ClassVar[int]
        BATCH_KEY_FIELD_NUMBER: _ClassVar[int]
        ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
        UMIS_FIELD_NUMBER: _ClassVar[int]
        sample: str
        calls: Released.Artifacts
        counts: Released.Artifacts
        columns: Released.Source
        metadata: Released.Source
        reviews: Released.Source
        subject: str
        qc: Released.QcLimits
        analysis: Released.AnalysisOptions
        batch_key: str
        attributes: _containers.ScalarMap[str, str]
        umis: bool
        def __init__(self, sample: _Optional[str] = ..., calls: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., counts: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., columns: _Optional[_Union[Released.Source, _Mapping]] = ..., metadata: _Optional[_Union[Released.Source, _Mapping]] = ..., reviews: _Optional[_Union[Released.Source, _Mapping]] = ..., subject: _Optional[str] = ..., qc: _Optional[_Union[Released.QcLimits, _Mapping]] = ..., analysis: _Optional[_Union[Released.AnalysisOptions, _Mapping]] = ..., batch_key: _Optional[str] = ..., attributes: _Optional[_Mapping[str, str]] = ..., umis: _Optional[bool] = ...) -> None: ...
    class FitCorrection(_message.Message):
        __slots__ = ("counts", "cells", "annotator", "batch_correction", "batch_key")
        COUNTS_FIELD_NUMBER: _ClassVar[int]
        CELLS_FIELD_NUMBER: _ClassVar[int]
        ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
        BATCH_CORRECTION_FIELD_NUMBER: _ClassVar[int]
        BATCH_KEY_FIELD_NUMBER: _ClassVar[int]
        counts: Released.Artifacts
        cells: Released.Artifacts
        annotator: Released.Source
        batch_correction: str
        batch_key: str
        def __init__(self, counts: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., cells: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., annotator: _Optional[_Union[Released.Source, _Mapping]] = ..., batch_correction: _Optional[str] = ..., batch_key: _Optional[str] = ...) -> None: ...
    class DrawCells(_message.Message):
        __slots__ = ("counts", "plan", "shard", "annotator")
        COUNTS_FIELD_NUMBER: _ClassVar[int]
        PLAN_FIELD_NUMBER: _ClassVar[int]
        SHARD_FIELD_NUMBER: _ClassVar[int]
        ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
        counts: Released.Artifacts
        plan: Released.Artifacts
        shard: int
        annotator: Released.Source
        def __init__(self, counts: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., plan: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., shard: _Optional[int] = ..., annotator: _Optional[_Union[Released.Source, _Mapping]] = ...) -> None: ...
    class ClassifyCells(_message.Message):
        __slots__ = ("images", "annotator")
        IMAGES_FIELD_NUMBER: _ClassVar[int]
        ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
        images: Released.Artifacts
        annotator: Released.Source
        def __init__(self, images: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., annotator: _Optional[_Union[Released.Source, _Mapping]] = ...) -> None: ...
    class JoinLabels(_message.Message):
        __slots__ = ("plan", "shards", "annotator", "unknown_quota")
        PLAN_FIELD_NUMBER: _ClassVar[int]
        SHARDS_FIELD_NUMBER: _ClassVar[int]
        ANNOTATOR_FIELD_NUMBER: _ClassVar[int]
        UNKNOWN_QUOTA_FIELD_NUMBER: _ClassVar[int]
        plan: Released.Artifacts
        shards: _containers.RepeatedCompositeFieldContainer[Released.Artifacts]
        annotator: Released.Source
        unknown_quota: float
        def __init__(self, plan: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., shards: _Optional[_Iterable[_Union[Released.Artifacts, _Mapping]]] = ..., annotator: _Optional[_Union[Released.Source, _Mapping]] = ..., unknown_quota: _Optional[float] = ...) -> None: ...
    class WriteResults(_message.Message):
        __slots__ = ("spec", "sites", "calls", "counts", "cells", "plan", "labels", "seconds")
        class SecondsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: float
            def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
        SPEC_FIELD_NUMBER: _ClassVar[int]
        SITES_FIELD_NUMBER: _ClassVar[int]
        CALLS_FIELD_NUMBER: _ClassVar[int]
        COUNTS_FIELD_NUMBER: _ClassVar[int]
        CELLS_FIELD_NUMBER: _ClassVar[int]
        PLAN_FIELD_NUMBER: _ClassVar[int]
        LABELS_FIELD_NUMBER: _ClassVar[int]
        SECONDS_FIELD_NUMBER: _ClassVar[int]
        spec: Released.RunSpec
        sites: Released.Artifacts
        calls: Released.Artifacts
        counts: Released.Artifacts
        cells: Released.Artifacts
        plan: Released.Artifacts
        labels: Released.Artifacts
        seconds: _containers.ScalarMap[str, float]
        def __init__(self, spec: _Optional[_Union[Released.RunSpec, _Mapping]] = ..., sites: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., calls: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., counts: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., cells: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., plan: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., labels: _Optional[_Union[Released.Artifacts, _Mapping]] = ..., seconds: _Optional[_Mapping[str, float]] = ...) -> None: ...
    class WriteReport(_message.Message):
        __slots__ = ("inputs", "results")
        INPUTS_FIELD_NUMBER: _ClassVar[int]
        RESULTS_FIELD_NUMBER: _ClassVar[int]
        inputs: Released.WriteResults
        results: Released.Artifacts
        def __init__(self, inputs: _Optional[_Union[Released.WriteResults, _Mapping]] = ..., results: _Optional[_Union[Released.Artifacts, _Mapping]] = ...) -> None: ...
    class Task(_message.Message):
        __slots__ = ("key", "ingest_picture", "ingest_counts", "plan_reads", "quantify_column", "merge_columns", "detect_cells", "call_sites", "assess_cells", "fit_correction", "draw_cells", "classify_cells", "join_labels", "write_results", "write_report", "merge_samples")
        KEY_FIELD_NUMBER: _ClassVar[int]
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
        MERGE_SAMPLES_FIELD_NUMBER: _ClassVar[int]
        key: str
        ingest_picture: Released.IngestPicture
        ingest_counts: Released.IngestCounts
        plan_reads: Released.PlanReads
        quantify_column: Released.QuantifyColumn
        merge_columns: Released.MergeColumns
        detect_cells: Released.DetectCells
        call_sites: Released.CallSites
        assess_cells: Released.AssessCells
        fit_correction: Released.FitCorrection
        draw_cells: Released.DrawCells
        classify_cells: Released.ClassifyCells
        join_labels: Released.JoinLabels
        write_results: Released.WriteResults
        write_report: Released.WriteReport
        merge_samples: Released.MergeSamples
        def __init__(self, key: _Optional[str] = ..., ingest_picture: _Optional[_Union[Released.IngestPicture, _Mapping]] = ..., ingest_counts: _Optional[_Union[Released.IngestCounts, _Mapping]] = ..., plan_reads: _Optional[_Union[Released.PlanReads, _Mapping]] = ..., quantify_column: _Optional[_Union[Released.QuantifyColumn, _Mapping]] = ..., merge_columns: _Optional[_Union[Released.MergeColumns, _Mapping]] = ..., detect_cells: _Optional[_Union[Released.DetectCells, _Mapping]] = ..., call_sites: _Optional[_Union[Released.CallSites, _Mapping]] = ..., assess_cells: _Optional[_Union[Released.AssessCells, _Mapping]] = ..., fit_correction: _Optional[_Union[Released.FitCorrection, _Mapping]] = ..., draw_cells: _Optional[_Union[Released.DrawCells, _Mapping]] = ..., classify_cells: _Optional[_Union[Released.ClassifyCells, _Mapping]] = ..., join_labels: _Optional[_Union[Released.JoinLabels, _Mapping]] = ..., write_results: _Optional[_Union[Released.WriteResults, _Mapping]] = ..., write_report: _Optional[_Union[Released.WriteReport, _Mapping]] = ..., merge_samples: _Optional[_Union[Released.MergeSamples, _Mapping]] = ...) -> None: ...
    def __init__(self) -> None: ...
