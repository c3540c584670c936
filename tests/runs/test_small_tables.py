"""Sheets, metadata, column maps and reviews are read within their limits, whatever they hold."""

import datetime
import gzip
import io
import subprocess
import sys
import zipfile
from contextlib import suppress

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsight import InputError
from cellsight.core import limits
from cellsight.runs.sheets import read_column_map, read_sheet

CLEAN = "column,sample,dose\n1,left,1.5\n2,right,\n"
SHEET_XML = "xl/worksheets/sheet1.xml"


def read(path):
    return read_sheet(path.name, path, lambda keys: "sample" in keys, "sample")


def workbook(*rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


def edited_workbook(part, before, xml):
    """A small workbook with ``xml`` put into one of its parts."""
    content = io.BytesIO()
    plain = zipfile.ZipFile(io.BytesIO(workbook(["column", "sample"], [1, "left"])))
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as edited:
        for name in plain.namelist():
            text = plain.read(name).decode()
            edited.writestr(name, text.replace(before, xml + before, 1) if name == part else text)
    return content.getvalue()


def with_rows(xml):
    return edited_workbook(SHEET_XML, "</sheetData>", xml)


def packed(text):
    return gzip.compress(text.encode(), 6)


def titles(n):
    return ",".join(["sample", *(f"c{number}" for number in range(n - 1))])


# Each is under 1 MB, and would take gigabytes if it were read whole.
BOMBS = {
    "blank lines": lambda: packed("sample,a\n" + "\n" * 20_000_000),
    "characters in a row": lambda: packed("sample,a\n" + "," * 20_000_000),
    "more characters in a row": lambda: packed("sample,a\n" + '"\n",' * 5_000_000),
    "400,000 rows": lambda: packed("sample,a\n" + "x,y\n" * 5_000_000),
    "columns, and the limit": lambda: (titles(16_000) + "\n" + "x\n" * 9_000).encode(),
    "values and blanks": lambda: (titles(2_000) + "\n" + "x,y\n" * 200_000).encode(),
    "5,000,000 values": lambda: with_rows('<row><c r="A1"><v>1</v></c><c r="XFD1"/></row>' * 9_000),
    "has 16,384 columns": lambda: with_rows('<row><c r="XFD1"><v>1</v></c></row>' * 9_000),
    "over 1,100,000 blank": lambda: with_rows('<row r="2000000000"/>'),
    "XML tags at once": lambda: with_rows("<row>" + "<c/>" * 5_000_000 + "</row>"),
    "tags at once": lambda: edited_workbook("xl/styles.xml", "</cellXfs>", "<xf/>" * 5_000_000),
    "XML entities": lambda: edited_workbook(
        SHEET_XML, "<worksheet", '<!DOCTYPE a [<!ENTITY b "c">]>'
    ),
}
CAPPED_READER = """
import resource, sys
from pathlib import Path
from cellsight.core.errors import InputError
from cellsight.runs.sheets import read_sheet

# Whatever the libraries have reserved by now, a table may add 350 MB to it.
reserved = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (reserved + 350_000_000, resource.RLIM_INFINITY))
for path in map(Path, sys.argv[1:]):
    try:
        print(read_sheet(path.name, path, lambda keys: "sample" in keys, "sample").shape)
    except InputError as error:
        print(error.cause)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_no_small_file_unfolds_beyond_a_cap_on_memory(tmp_path):
    commas = "sample,counts" + "," * 16_000 + "\n" + "a,b\n" * 9_000
    files = BOMBS | {"(9000, 2)": commas.encode}
    paths = [tmp_path / str(number) for number in range(len(files))]
    for path, content in zip(paths, files.values(), strict=True):
        assert path.write_bytes(content()) < 1_000_000
    command = [sys.executable, "-c", CAPPED_READER, *paths]
    answers = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for expected, answer in zip(files, answers.splitlines(), strict=True):
        assert expected in answer


def test_a_larger_file_may_hold_more(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROWS_PER_MB", 2_000)
    text = "sample,note\n" + f"a,{'x' * 1000}\n" * 3_000
    (tmp_path / "plain.csv").write_text(text)
    (tmp_path / "packed.csv.gz").write_bytes(packed(text))
    assert len(read(tmp_path / "plain.csv")) == 3_000
    with pytest.raises(InputError, match="over 2,000 rows"):
        read(tmp_path / "packed.csv.gz")


@pytest.mark.parametrize(
    "content",
    [
        packed(CLEAN),
        CLEAN.replace("\n", "," * 16_381 + "\n").encode(),
        workbook(["column", "sample", "dose"], [1, "left", 1.5], [2, "right"]),
    ],
    ids=["gzip", "a worksheet's width of commas", "xlsx"],
)
def test_a_table_is_known_by_its_content(tmp_path, content):
    (tmp_path / "table").write_bytes(content)
    assert read(tmp_path / "table").to_csv(index=False, lineterminator="\n") == CLEAN


def test_a_workbooks_dates_and_switches_read_as_they_were_typed(tmp_path):
    content = workbook(["sample", "day", "sorted"], ["a", datetime.date(2026, 1, 5), True])
    (tmp_path / "table.xlsx").write_bytes(content)
    assert list(read(tmp_path / "table.xlsx").loc[2]) == ["a", "2026-01-05", "TRUE"]


SOUND = [CLEAN.encode(), packed(CLEAN), with_rows("")]
PIECES = [
    b",",
    b";",
    b"\t",
    b'"',
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"sample",
    b"9" * 5000,
    b"\xc2\xb2",
]
TAGS = ["<row>", '<row r="0">', "</row>", '<c r="A0"/>', '<c t="s"><v>9</v></c>', "<c><v>x</v></c>"]


def reads_or_refuses(path, content):
    path.write_bytes(content)
    with suppress(InputError):
        table = read_column_map(path.name, path)
        assert table["col"].is_unique
        assert table["sample"].ne("").all()


@given(
    st.sampled_from(SOUND),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.sampled_from(PIECES)), max_size=4),
)
def test_a_damaged_table_is_read_or_refused(tmp_path_factory, sound, edits):
    content = bytearray(sound)
    for share, n_removed, piece in edits:
        place = int(share * len(content))
        content[place : place + n_removed] = piece
    reads_or_refuses(tmp_path_factory.getbasetemp() / "damaged", content)


@given(st.lists(st.sampled_from(TAGS), max_size=5))
def test_a_damaged_worksheet_is_read_or_refused(tmp_path_factory, tags):
    reads_or_refuses(tmp_path_factory.getbasetemp() / "damaged", with_rows("".join(tags)))
