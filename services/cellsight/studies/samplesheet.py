"""A sample sheet: one row a run, with the flags of `cellsight run` as its columns."""

import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from cellsight.core import limits
from cellsight.core.errors import InputError
from cellsight.core.missing import blank_missing
from cellsight.core.names import folder_name
from cellsight.core.printing import ListedFaultsError
from cellsight.models.finding import find_bundle
from cellsight.models.format import built_in_names, read_manifest
from cellsight.runs import outputs
from cellsight.runs.design import sheet_warnings
from cellsight.runs.options import (
    ANALYSIS_OPTIONS,
    MODEL_OPTIONS,
    NO_ANNOTATOR,
    PATH_OPTIONS,
    RunOptions,
    unmet_needs,
)
from cellsight.runs.sheets import column_key, read_sheet
from cellsight.runs.sources import pin
from cellsight.studies import samplesheet_checks as checks
from cellsight.studies.samplesheet_checks import EXPRESSION, GROUP, Line

# The name of the study that `--compare` makes of a sheet without groups.
ALL_ROWS = "all"
_LONGEST_NAME = 200
_MOST_FAULTS_LISTED = 100
_SWITCH = TypeAdapter(bool)
# The options whose values are the titles of columns.
_NAMING_COLUMNS = ("compare", "replicate", "covariates", "batch_key", "lane_key", "populations")
# These are about all the members of a study, of which one alone may have a single value.
_OF_THE_STUDY_ALONE = ("compare", "baseline", "replicate", "covariates", "populations")

# Given an option and its text in the sheet, the option's value. It raises InputError for a bad one.
Locate = Callable[[str, str], str | Path]


@dataclass(frozen=True)
class SheetRow:
    options: RunOptions
    attributes: dict[str, str]
    folder: str


@dataclass(frozen=True)
class Group:
    """Lists the samples to analyse together. ``options`` hold its name and what to compare."""

    options: RunOptions
    members: list[str]
    folder: str


@dataclass(frozen=True)
class SampleSheet:
    rows: list[SheetRow]
    groups: list[Group]
    # Sentences about comparisons that will have no p-values, to be shown before any sample runs.
    warnings: list[str] = field(default_factory=list)


def _is_header(keys: Collection[str]) -> bool:
    return ("sample" in keys and len(keys) > 1) or ("lane" in keys and "counts" in keys)


def _read_table(name: str, path: Path) -> pd.DataFrame:
    """Reads the sheet as text with blanks for missing values. A sample may be called NA."""
    table = read_sheet(name, path, _is_header, "sample, and image, counts or fastq")
    limits.require_at_most(name, len(table), limits.SHEET_ROWS, "rows")
    limits.require_at_most(name, table.shape[1], limits.SHEET_COLUMNS, "columns")
    titles = {column_key(title): title for title in table}
    # In a sheet of lanes, each row's run is named after its lane.
    names = titles.get("sample") or titles["lane"]
    return table.drop(columns=names).apply(blank_missing).assign(sample=table[names])


def _names_one_column(values: "pd.Series[str]", titles: Collection[str]) -> bool:
    """Tells a column `replicate` that says `donor` from one that says 1, 2 and 3."""
    keys = {column_key(text) for text in values if text}
    return keys <= set(titles) or (len(keys) == 1 and min(keys).isalpha())


def _option_titles(table: pd.DataFrame, defaults: Mapping[str, Any]) -> dict[str, str]:
    """Says which columns are options, or the group, and gives each one's key by its title.

    A column that an option names is metadata whatever its title, as with `--compare tissue`.
    """
    titles = {column_key(title): title for title in table}
    options = {key for key in titles if key in RunOptions.model_fields or key == GROUP}
    if "replicate" in options and not _names_one_column(table[titles["replicate"]], titles):
        options.remove("replicate")

    def named_by(option: str) -> set[str]:
        given = defaults.get(option) or ()
        texts = [given] if isinstance(given, str) else list(given)
        if option in options:
            texts += list(table[titles[option]].unique())
        return {column_key(title) for text in texts for title in text.split(",")}

    named = set().union(*map(named_by, _NAMING_COLUMNS))
    always_options = {"sample", *PATH_OPTIONS}
    # Studies may well be each other's batches, but not each other's conditions.
    if GROUP not in named_by("compare"):
        always_options.add(GROUP)
    return {titles[key]: key for key in options if key in always_options or key not in named}


def _read_line(
    number: int, cells: Mapping[str, str], options: Mapping[str, str], locate: Locate
) -> Line:
    line = Line(number)
    for title, text in cells.items():
        option = options.get(title)
        if option == GROUP:
            line.group = text
        if option in (None, GROUP):
            # macOS may store an accent apart from its letter, which nobody can see.
            line.attributes[title] = unicodedata.normalize("NFC", text)
        elif option and text:
            line.given[option] = text
    for option in line.given.keys() & {*PATH_OPTIONS, *MODEL_OPTIONS}:
        if (option, line.given[option]) == ("annotator", NO_ANNOTATOR):
            continue
        try:
            line.given[option] = locate(option, line.given[option])
        except InputError as error:
            line.faults.append((option, f"{line.given[option]} {error.cause}"))
    return line


def _groups(lines: list[Line], defaults: Mapping[str, Any]) -> dict[str, list[Line]]:
    """Where no row has a group, one comparison takes all the rows that have counts."""
    if not any(line.group for line in lines):
        counted = [line for line in lines if not line.given.keys().isdisjoint(EXPRESSION)]
        compared = {line.given.get("compare", defaults.get("compare")) for line in counted}
        if len(counted) > 1 and len(compared - {None, ""}) == 1:
            for line in counted:
                line.group = ALL_ROWS
    groups: dict[str, list[Line]] = {}
    for line in lines:
        if line.group:
            groups.setdefault(line.group, []).append(line)
    return groups


def _share_analysis_options(members: list[Line]) -> None:
    """An option of the analysis that one row of a group gives holds for all that are analysed."""
    members = [line for line in members if not _is_off(line.given.get("analysis"))]
    for option in ANALYSIS_OPTIONS:
        values = [line.given[option] for line in members if option in line.given]
        for line in members:
            if values and line.given.setdefault(option, values[0]) != values[0]:
                line.faults.append((option, "differs within its group"))


def _with_defaults(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A flag for all rows is no fault in a row that lacks what it applies to, and is left out there."""
    merged = {**defaults, **given}
    optional = defaults.keys() - given.keys()
    if _is_off(given.get("analysis")):
        merged = _without(merged, optional & {*ANALYSIS_OPTIONS, "doublet_rate"})
    # Leaving out one flag can take away what another needs.
    while inapplicable := optional.intersection(unmet_needs(merged)):
        merged = _without(merged, inapplicable)
    return merged


def _without(given: Mapping[str, Any], options: Collection[str]) -> dict[str, Any]:
    return {option: value for option, value in given.items() if option not in options}


def _is_off(switch: Any) -> bool:
    """Text that is no switch at all is reported with the row's other faults."""
    with suppress(ValidationError):
        return not _SWITCH.validate_python(switch)
    return False


def _folder_faults(lines: list[Line], groups: Collection[str]) -> Iterator[str]:
    """Names that differ only in case or punctuation would overwrite each other's results."""
    owners = {outputs.INDEX: "the index page"}
    for line in lines:
        if name := line.given.get("sample"):
            place = f"row {line.number}"
            owner = owners.setdefault(folder_name(name).casefold(), place)
            if owner != place:
                yield f"{place}, column sample: '{name}' would share a folder with {owner}"
    for name in groups:
        owner = owners.setdefault(_group_folder(name).casefold(), f"group {name}")
        if owner != f"group {name}":
            yield f"column group: '{name}' would share a folder with {owner}"


def _group_folder(name: str) -> str:
    return f"group-{folder_name(name)}"


def _row(line: Line) -> SheetRow:
    """It is the group that compares its members."""
    given = _without(line.given, _OF_THE_STUDY_ALONE if line.group else ())
    options = RunOptions.model_validate(given)
    return SheetRow(options, line.attributes, folder_name(options.sample))


def _group(name: str, members: list[Line]) -> Group:
    """It is analysed unless the analysis is off for every member."""
    analysed = [line for line in members if not _is_off(line.given.get("analysis"))]
    given = (analysed or members)[0].given
    shared = {
        option: given[option] for option in (*ANALYSIS_OPTIONS, "analysis") if option in given
    }
    # Batches can join the study's model only if every member has them.
    batch_keys = {line.given.get("batch_key", "") for line in members}
    if len(batch_keys) == 1 and all(batch_keys):
        shared["batch_key"] = batch_keys.pop()
    options = RunOptions(sample=name[:_LONGEST_NAME], **shared)
    return Group(options, [line.given["sample"] for line in members], _group_folder(name))


def _design_warnings(group: Group, members: list[Line]) -> list[str]:
    """Where a row is a lane of several samples, the sheet doesn't tell what the replicates are."""
    has_lanes = any(line.given.keys() & {"tags", "assignments", "columns"} for line in members)
    if has_lanes or not group.options.compare:
        return []
    samples = pd.DataFrame([line.attributes for line in members]).assign(sample=group.members)
    return [f"{group.options.sample}: {text}" for text in sheet_warnings(samples, group.options)]


def _faults(lines: list[Line], groups: Mapping[str, list[Line]]) -> list[str]:
    for line in lines:
        checks.check_line(line)
    checks.check_repeated_inputs(lines)
    for members in groups.values():
        checks.check_conditions(members)
        for title in members[0].attributes:
            checks.check_spellings(title, ((line, line.attributes[title]) for line in members))
    of_rows = [
        f"row {line.number}, column {column}: {cause}"
        for line in lines
        for column, cause in sorted(line.faults)
    ]
    return [*checks.misspelt_titles(lines[0].attributes), *of_rows, *_folder_faults(lines, groups)]


def _refusal(name: str, faults: list[str]) -> InputError:
    listed = faults[:_MOST_FAULTS_LISTED]
    if len(faults) > len(listed):
        listed.append(f"and {len(faults) - len(listed):,} more")
    errors = "error" if len(faults) == 1 else "errors"
    return ListedFaultsError.of(name, f"has {len(faults):,} {errors}", listed, "Nothing was run")


def read_samplesheet(
    name: str, path: Path, defaults: Mapping[str, Any], locate: Locate
) -> SampleSheet:
    """Checks every row, and reports all faults at once. ``defaults`` fill the cells left blank."""
    if own := defaults.keys() & {"image", "counts", "fastq", "sample"}:
        raise InputError(
            f"--{min(own)}", "can't be given with --samplesheet", "Put it in the sheet"
        )
    table = _read_table(name, path)
    options = _option_titles(table, defaults)
    # Rows often name the same model or index.
    locate_once = cache(locate)
    lines = [
        _read_line(number, cells, options, locate_once)
        for number, cells in table.to_dict("index").items()
    ]
    groups = _groups(lines, defaults)
    for members in groups.values():
        _share_analysis_options(members)
    with_own_tissue = [line for line in lines if "tissue" in line.given]
    for line in lines:
        line.given = _with_defaults(line.given, defaults)

    checks.check_tissues(with_own_tissue)
    if faults := _faults(lines, groups):
        raise _refusal(name, faults)
    studies = [(_group(title, members), members) for title, members in groups.items()]
    return SampleSheet(
        rows=[_row(line) for line in lines],
        groups=[group for group, _ in studies],
        warnings=[text for study in studies for text in _design_warnings(*study)],
    )


def read_local_sheet(
    path: Path, defaults: Mapping[str, Any], *, remote: bool = False
) -> SampleSheet:
    """Reads a sheet whose paths are relative to it. With ``remote``, a gateway may have a model."""
    where = Path(pin(path).location)

    def locate(option: str, text: str) -> str | Path:
        # A sheet made on Windows has its backslashes.
        found: str | Path = where.parent / Path(text.replace("\\", "/")).expanduser()
        if option in MODEL_OPTIONS and text in built_in_names():
            found = text
        elif not Path(found).exists():
            if remote and option in MODEL_OPTIONS:
                return text
            raise InputError(text, "doesn't exist", "Check the path")
        if option in MODEL_OPTIONS and read_manifest(find_bundle(found)).get("kind") != option:
            raise InputError(text, f"is no {option}", "Check the column")
        return found

    return read_samplesheet(where.name, where, defaults, locate)
