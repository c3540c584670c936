"""What can be wrong with a sample sheet's rows. Each check adds to the faults of the rows concerned."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from cellsight.core import limits
from cellsight.core.errors import InputError, examples
from cellsight.models.finding import find_bundle
from cellsight.models.format import BUILT_IN, MANIFEST, built_in_names, read_manifest
from cellsight.runs.conditions import is_no_condition, match_baseline
from cellsight.runs.options import RunOptions, option_faults
from cellsight.runs.sheets import column_key
from cellsight.runs.sources import pin, source_files

GROUP = "group"
EXPRESSION = ("counts", "fastq")
# One wrong or missing letter in a title of eight is above this.
_MISSPELT_SIMILARITY = 0.87
# Options that are one letter away from titles that sheets have for their metadata.
_LIKE_METADATA = ("replicate", "populations", "covariates", "assignments")
_MOST_FAULTS_OF_A_ROW = 10
# With another value of these, one file gives other cells.
_PARTS_OF_A_FILE = ("layer", "columns")


@dataclass
class Line:
    """Holds a row as it is read."""

    number: int
    # The options, as text or as located paths.
    given: dict[str, Any] = field(default_factory=dict)
    # The other columns, by their titles.
    attributes: dict[str, str] = field(default_factory=dict)
    # The study that it is analysed with, or blank.
    group: str = ""
    # Pairs of a column and a cause.
    faults: list[tuple[str, str]] = field(default_factory=list)

    def title_of(self, name: str) -> str | None:
        """Finds the column of metadata that is called so, in any spelling."""
        key = column_key(name)
        return next((title for title in self.attributes if column_key(title) == key), None)


def misspelt_titles(titles: Iterable[str]) -> Iterator[str]:
    """A column taken for metadata, where an option was meant, would be ignored without a word."""
    known = [*RunOptions.model_fields, GROUP]
    for title in titles:
        key = column_key(title)
        alike = difflib.get_close_matches(key, known, 1, _MISSPELT_SIMILARITY)
        if alike and key not in known and alike[0] not in _LIKE_METADATA:
            yield f"column {title}: did you mean {alike[0]}? If not, rename it"


def check_line(line: Line) -> None:
    line.faults += option_faults(line.given)
    if "sample" not in line.given:
        line.faults.append(("sample", "is blank"))
    for title, text in line.attributes.items():
        if len(text) > limits.SHEET_VALUE_CHARACTERS:
            line.faults.append((title, f"has over {limits.SHEET_VALUE_CHARACTERS:,} characters"))
    if line.group and line.given.keys().isdisjoint(EXPRESSION):
        line.faults.append((GROUP, "needs counts or fastq"))
    if not line.group and line.title_of(line.given.get("compare", "")):
        cause = "names a column of the sheet, so the rows to compare need a group"
        line.faults.append(("compare", cause))


def _tissues_of(annotator: str | Path | None) -> list[str] | None:
    """Lists what `--tissue` may be. It gives None for a model that only a gateway has."""
    if annotator is None or annotator in built_in_names():
        folders = [manifest.parent for manifest in BUILT_IN.glob(f"*/{MANIFEST}")]
    elif isinstance(annotator, Path):
        folders = [find_bundle(annotator)]
    else:
        return None
    return sorted({t for folder in folders for t in read_manifest(folder).get("tissues", [])})


def check_tissues(lines: Iterable[Line]) -> None:
    """Sheets often have a column `tissue` that describes the samples, and isn't meant as the flag."""
    tissues_of = cache(_tissues_of)
    for line in lines:
        tissue = line.given.get("tissue", "")
        known = tissues_of(line.given.get("annotator")) if tissue else None
        if known is not None and tissue.lower() not in known:
            cause = (
                f"is read as the flag --tissue, and the annotator knows no '{tissue[:60]}'. If it "
                f"only describes the sample, rename the column. The annotator knows "
                f"{', '.join(known) or 'no tissues'}"
            )
            line.faults.append(("tissue", cause))


def _spelling_key(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def check_spellings(title: str, values: Iterable[tuple[Line, str]]) -> None:
    """`Treated` and `treated` are one condition, but `Aa` and `aa` are two, so neither is assumed."""
    first: dict[str, tuple[int, str]] = {}
    for line, text in values:
        number, spelling = first.setdefault(_spelling_key(text), (line.number, text))
        if text != spelling and len(line.faults) < _MOST_FAULTS_OF_A_ROW:
            cause = (
                f"'{text[:60]}' differs from '{spelling[:60]}' in row {number} only in letter case "
                "or spacing. Spell them alike, or else clearly apart"
            )
            line.faults.append((title, cause))


def check_conditions(members: Sequence[Line]) -> None:
    """Conditions that are in the sheet can be checked before any sample is run."""
    first = members[0]
    compare = first.given.get("compare", "")
    title = first.title_of(compare)
    if not title:
        return
    conditions = dict.fromkeys(line.attributes[title] for line in members)
    values = [value for value in conditions if not is_no_condition(value)]
    baseline = first.given.get("baseline", "")
    if len(values) < 2:
        first.faults.append(("compare", f"{compare} needs two values within the group"))
    elif match_baseline(baseline, values) is None:
        first.faults.append(("baseline", f"'{baseline}' is none of {examples(values, 10)}"))


def _sizes(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        return tuple(file.stat().st_size for file in source_files(path))
    return ()


def _contents(inputs: Collection[str | Path]) -> dict[str | Path, Hashable]:
    """Gives inputs with the same content the same key. Only those of equal sizes are read.

    An input that isn't a local path is known by its name.
    """
    keys: dict[str | Path, Hashable] = {given: given for given in inputs}
    sizes = {path: _sizes(path) for path in inputs if isinstance(path, Path)}
    times = Counter(sizes.values())
    for path, size in sizes.items():
        if times[size] > 1:
            # What can't be read fails its own sample.
            with suppress(InputError):
                keys[path] = pin(path).digest
    return keys


def check_repeated_inputs(lines: Sequence[Line]) -> None:
    """One file in two rows would count as two replicates, or as both conditions.

    It may serve in two groups, as a shared control does, and in rows of no group whose options differ.
    """
    for option in EXPRESSION:
        having = [line for line in lines if option in line.given]
        contents = _contents({line.given[option] for line in having})
        first_rows: dict[Hashable, int] = {}
        for line in having:
            others = _PARTS_OF_A_FILE if line.group else line.given.keys() - {"sample", option}
            settings = frozenset((other, str(line.given.get(other))) for other in others)
            use = (contents[line.given[option]], line.group, settings)
            first = first_rows.setdefault(use, line.number)
            if first != line.number:
                cause = f"is the same file as in row {first}, or a copy of it"
                line.faults.append((option, cause))
