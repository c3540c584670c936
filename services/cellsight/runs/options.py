"""The options of a run, the same from flags, Python, a sample sheet or the gateway.

An option is declared once, as a field of `RunOptions`. Its flag, keyword, column of a sample sheet
and entry in run.json follow from that, and the tasks that its `Use` names get it as ``work.options``.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from cellsight.core.errors import InputError


@dataclass(frozen=True)
class Use:
    """Where an option applies."""

    # The kinds of task whose outputs depend on it. The report reads every option.
    read_by: tuple[str, ...] = ()
    # It makes sense only beside one of these options.
    needs: tuple[str, ...] = ()
    # Its heading in `--help`.
    panel: str | None = None
    # Whether it belongs to the analysis, and so to a sample's group as a whole.
    of_analysis: bool = False


def _split_on(separators: str) -> BeforeValidator:
    def split(value: Any) -> Any:
        return re.split(separators, value.strip()) if isinstance(value, str) else value

    return BeforeValidator(split)


def _decimal(value: Any) -> Any:
    """As spreadsheets in much of Europe write it."""
    return re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", value) if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _as_path(value: str | Path | None) -> Path | None:
    """A blank is no path, though `Path` would take it for the working directory."""
    return Path(value) if value else None


_IS_PATH = AfterValidator(_as_path)
_EXPRESSION = ("counts", "fastq")
_PICTURE = Use(read_by=("ingest_picture",), needs=("image",), panel="Picture")
_READING = Use(read_by=("ingest_counts",), needs=("counts",), panel="Counts")
_QUALITY = Use(
    read_by=("assess_cells", "finish_cells", "upgrade_outputs"), needs=_EXPRESSION, panel="Quality"
)
_LANES = Use(read_by=("assess_cells",), needs=("counts",), panel="Lanes")
_MAP = Use(read_by=("map_cells",), needs=_EXPRESSION, panel="Analysis", of_analysis=True)
_COMPARING = ("check_design", "compare_cells")
_COMPARISON = Use(read_by=_COMPARING, needs=("compare",), panel="Analysis", of_analysis=True)

File = Annotated[str | Path | None, _IS_PATH]
Side = Annotated[int, Field(ge=1, le=100)]
Margin = Annotated[int, Field(ge=0, le=100_000)]
Genes = Annotated[int, Field(ge=0, le=1_000_000)]
Decimal = Annotated[float, BeforeValidator(_decimal)]
Grid = Annotated[tuple[Side, Side], _split_on(r"\s*[xX]\s*")]
Margins = Annotated[tuple[Margin, Margin, Margin, Margin], _split_on(r"[,; ]+")]
Names = Annotated[tuple[str, ...], _split_on(r"\s*,\s*")]
Correction = Annotated[Literal["auto", "none", "cca", "harmony", "combat"], BeforeValidator(_lower)]
Orientation = Annotated[Literal["", "rows", "columns"], BeforeValidator(_lower)]


class RunOptions(BaseModel):
    """Each is a flag of `cellsight run`, where its description is the help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    image: File = Field(default=None, description="A snapshot, or a folder of blocks or crops.")
    counts: File = Field(default=None, description="A count matrix: a file or a folder.")
    annotator: Annotated[str | Path | None, Use(needs=_EXPRESSION)] = Field(
        default=None,
        description="atlas (the default), pbmc, a bundle's folder, a CellTypist .pkl, or none.",
    )
    detector: str | Path = Field(
        default="c1-ht", description="A built-in name or a bundle's folder."
    )
    sample: str = Field(
        default="", max_length=200, description="The sample's name; the input's by default."
    )

    tissue: Annotated[
        str,
        BeforeValidator(_lower),
        Use(read_by=("fit_correction",), needs=_EXPRESSION, panel="Cell types"),
    ] = Field(default="", description="Consider only the types that are found in this tissue.")
    batch_correction: Annotated[
        Correction, Use(read_by=("fit_correction",), panel="Cell types")
    ] = Field(default="auto", description="auto, none, cca, harmony or combat.")
    batch_key: Annotated[
        str,
        Use(
            read_by=("assess_cells", "fit_correction", "score_doublets", "map_cells", *_COMPARING),
            panel="Cell types",
        ),
    ] = Field(default="", description="A column of batches, each checked and corrected on its own.")
    unknown_quota: Annotated[Decimal, Use(read_by=("join_labels",), panel="Cell types")] = Field(
        default=0,
        ge=0,
        lt=1,
        description="Call this share of cells Unknown, as the paper does with 0.01.",
    )

    grid: Annotated[Grid, Use(read_by=("ingest_picture",), panel="Picture")] = Field(
        default=(40, 20), description="ROWSxCOLUMNS of sites; 40x20 by default."
    )
    margins: Annotated[Margins | None, _PICTURE] = Field(
        default=None, description="TOP,LEFT,BOTTOM,RIGHT in pixels: trim, then cut equal blocks."
    )
    template: Annotated[File, _PICTURE] = Field(
        default=None, description="A crop of one site, at the picture's scale."
    )
    threshold: Annotated[
        Decimal | None, Use(read_by=("call_sites",), needs=("image",), panel="Picture")
    ] = Field(
        default=None,
        ge=0.2,
        lt=1,
        description="A box above this score is a cell; the model's own by default.",
    )

    layer: Annotated[str, _READING] = Field(
        default="", description="Where the counts are: X, raw, a layer or a genome."
    )
    genes_in: Annotated[Orientation, _READING] = Field(
        default="", description="rows or columns, for a matrix whose names don't tell."
    )
    umis: Annotated[
        bool | None, Use(read_by=("assess_cells", "score_doublets"), panel="Counts")
    ] = Field(
        default=None, description="Whether counts are of molecules; told from them by default."
    )
    metadata: Annotated[File, Use(panel="Counts")] = Field(
        default=None, description="A table of more columns about the cells."
    )
    columns: Annotated[File, Use(panel="Counts")] = Field(
        default=None, description="A table of each chip column's sample."
    )

    lane_key: Annotated[str, _LANES] = Field(
        default="", description="A column that says which cells were captured together."
    )
    tags: Annotated[File, _LANES] = Field(
        default=None,
        description="A table of tag, sample and any metadata; or Cell Ranger multi's config.",
    )
    tag_counts: Annotated[File, Use(needs=("tags",), panel="Lanes")] = Field(
        default=None,
        description="Where the counts lack the tags: a table of them, or CITE-seq-Count's folder.",
    )
    assignments: Annotated[File, _LANES] = Field(
        default=None, description="Calls of vireo, souporcell, demuxlet or Cell Ranger."
    )

    min_genes: Annotated[Genes | None, _QUALITY] = Field(
        default=None, description="A fixed QC limit; the paper's is 300."
    )
    max_genes: Annotated[Genes | None, _QUALITY] = Field(
        default=None, description="A fixed QC limit; the paper's is 4000."
    )
    max_mito: Annotated[Decimal | None, _QUALITY] = Field(
        default=None, ge=0, le=100, description="A fixed QC limit in percent; the paper's is 15."
    )
    doublet_rate: Annotated[
        Decimal | None, Use(read_by=("score_doublets",), needs=_EXPRESSION, panel="Quality")
    ] = Field(
        default=None,
        gt=0,
        le=0.5,
        description="The expected share of doublets; the chemistry's, or 0.008 a 1,000 cells, by default.",
    )

    fastq: Annotated[File, Use(panel="Reads")] = Field(
        default=None, description="A folder of C1 HT column libraries."
    )
    index: Annotated[File, Use(needs=("fastq",), panel="Reads")] = Field(
        default=None, description="A kallisto index."
    )
    tx2gene: Annotated[File, Use(needs=("fastq",), panel="Reads")] = Field(
        default=None, description="A GTF, or a table of transcript and gene."
    )

    analysis: Annotated[bool, Use(panel="Analysis")] = Field(
        default=True, description="Doublets in droplets, UMAP, clusters and markers."
    )
    resolution: Annotated[Decimal, _MAP] = Field(
        default=0.5, gt=0, le=20, description="Of the clusters: higher gives more; 0.5 by default."
    )
    compare: Annotated[str, replace(_COMPARISON, needs=_EXPRESSION)] = Field(
        default="", description="A column of conditions to compare within each cell type."
    )
    baseline: Annotated[str, _COMPARISON] = Field(
        default="",
        description="The condition that the others are compared with; the first by default.",
    )
    replicate: Annotated[str, _COMPARISON] = Field(
        default="", description="The column that names the individuals, such as donors."
    )
    covariates: Annotated[Names, _COMPARISON] = Field(
        default=(), description="COLUMN[,COLUMN...] to adjust the comparison for."
    )
    populations: Annotated[str, replace(_MAP, read_by=("map_cells", *_COMPARING))] = Field(
        default="", description="Compare and draw by this column: cluster, or your own labels."
    )
    integration: Annotated[bool, _MAP] = Field(
        default=True, description="Bring the samples together on the map."
    )
    trajectory_root: Annotated[str, _MAP] = Field(
        default="", description="The type, or cluster, that pseudotime starts from."
    )


def _use_of(option: str) -> Use:
    metadata = RunOptions.model_fields[option].metadata
    return next((item for item in metadata if isinstance(item, Use)), Use())


USES = {option: _use_of(option) for option in RunOptions.model_fields}
PATH_OPTIONS = tuple(
    option for option, field in RunOptions.model_fields.items() if _IS_PATH in field.metadata
)
# Values of --annotator.
NO_ANNOTATOR = "none"
DEFAULT_ANNOTATOR = "atlas"
MODEL_OPTIONS = ("detector", "annotator")
ANALYSIS_OPTIONS = tuple(option for option, use in USES.items() if use.of_analysis)
# No cell's own results depend on these.
COMPARISON_OPTIONS = tuple(option for option, use in USES.items() if use.read_by == _COMPARING)
# Files, models and the sample's name have places of their own in a run's spec.
SETTINGS = tuple(o for o in USES if o not in (*PATH_OPTIONS, *MODEL_OPTIONS, "sample"))


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def unmet_needs(given: Mapping[str, Any]) -> list[str]:
    """The given options that lack every option that they could apply to."""
    present = _present(given)
    return [
        option
        for option, use in USES.items()
        if option in present and use.needs and present.isdisjoint(use.needs)
    ]


def _present(given: Mapping[str, Any]) -> set[str]:
    return {option for option, value in given.items() if value not in (None, "")}


def _value_faults(given: Mapping[str, Any], error: ValidationError) -> list[tuple[str, str]]:
    causes: dict[str, str] = {}
    for found in error.errors():
        option, cause = str(found["loc"][0]), found["msg"].lower()
        # pydantic would speak of tuples and their items, where the user typed 40x20.
        if option in ("grid", "margins"):
            cause = f"expected {RunOptions.model_fields[option].description}".rstrip(".")
        causes.setdefault(option, f"can't be '{given[option]}': {cause}")
    return list(causes.items())


def _contradictions(options: RunOptions, present: set[str]) -> list[tuple[str, str]]:
    faults = []
    if options.max_genes is not None and (options.min_genes or 0) > options.max_genes:
        faults.append(("min_genes", "is above the most genes allowed"))
    if options.max_mito is not None and 0 < options.max_mito < 1:
        faults.append(("max_mito", "is a percentage, so 15% is 15"))
    if options.tissue and options.annotator == NO_ANNOTATOR:
        faults.append(("tissue", "needs an annotator"))
    if not options.analysis:
        for option in (*ANALYSIS_OPTIONS, "doublet_rate"):
            if option in present:
                faults.append((option, "needs the analysis, which is off"))
    return faults


def option_faults(given: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Everything wrong with the options, as pairs of an option and a cause."""
    present = _present(given)
    try:
        faults = _contradictions(RunOptions.model_validate(given), present)
    except ValidationError as error:
        faults = _value_faults(given, error)
    if present.isdisjoint({"image", *_EXPRESSION}):
        return [*faults, ("counts", "is needed, or else an image or FASTQ files")]
    if present.issuperset(_EXPRESSION):
        faults.append(("fastq", "can't be given together with counts"))
    if "fastq" in present:
        for option in ("columns", "index", "tx2gene"):
            if option not in present:
                faults.append((option, "is needed for FASTQ files"))
    for option in unmet_needs(given):
        faults.append((option, f"needs {' or '.join(USES[option].needs)}"))
    return faults


def parse_options(given: Mapping[str, Any]) -> RunOptions:
    """Options that are None take their defaults."""
    given = {option: value for option, value in given.items() if value is not None}
    if faults := option_faults(given):
        option, cause = faults[0]
        raise InputError(flag(option), cause, "See `cellsight run --help`")
    return RunOptions.model_validate(given)
