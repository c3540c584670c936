"""Damaged and swollen count tables are read or refused, and never crash."""

import gzip

import numpy as np
import pytest

from cellsight import InputError
from cellsight.core import limits
from cellsight.ingest.counts import count_tables
from tests.count_files import as_table, study, write_trio
from tests.samples import read_counts

N_TRIALS = 25
PIECES = [*(bytes([mark]) for mark in b', \t;"\n\r-.e0#%\0\xff'), b"NA", b"1e999", b"9" * 30]


def damaged(content, rng):
    """With a few spans cut, repeated or replaced by something that parsers look for."""
    for _ in range(rng.integers(1, 4)):
        # Most of a reader's decisions are taken on the first lines.
        start = int(len(content) * rng.random() ** 3)
        stop = start + int(rng.choice([0, 1, 5, 50, len(content)], p=[0.3, 0.3, 0.2, 0.15, 0.05]))
        piece = PIECES[rng.integers(len(PIECES))] * rng.choice([1, 1, 40])
        middle = [b"", piece, piece, 2 * content[start:stop]][rng.integers(4)]
        content = content[:start] + middle + content[stop:]
    return content


def write_form(folder, form):
    """Return what the user gives, and the file to damage."""
    data = study(n_cells=5)[:, :30].copy()
    table = as_table(data)
    if form == "grid":
        table.to_csv(folder / "s.csv")
    elif form == "list":
        table.rename_axis(index="gene", columns="cell").stack().rename("count").to_csv(
            folder / "s.csv"
        )
    else:
        return write_trio(folder, data), folder / form
    return folder / "s.csv", folder / "s.csv"


@pytest.mark.parametrize("form", ["grid", "list", "matrix.mtx", "features.tsv", "barcodes.tsv"])
def test_a_damaged_table_is_read_or_refused(tmp_path, form):
    given, file = write_form(tmp_path, form)
    whole = file.read_bytes()
    rng = np.random.default_rng(0)
    n_refused = 0
    for _ in range(N_TRIALS):
        file.write_bytes(damaged(whole, rng))
        try:
            values = read_counts(given).values
        except InputError:
            n_refused += 1
        else:
            assert np.isfinite(values).all()
            assert values.min() >= 0
    assert 0 < n_refused < N_TRIALS


@pytest.mark.parametrize(
    ("form", "start", "piece"),
    [
        ("grid", b"gene", b",a"),
        ("grid", b"gene,a,b\n", b"CD4,1,1\n"),
        ("list", b"gene,cell,count\nCD4,a,1", b"1"),
        ("features.tsv", b"", b"a\tb\n"),
        ("features.tsv", b"a", b"\ta"),
        ("barcodes.tsv", b"", b"a\n"),
        ("barcodes.tsv", b"", b"a,b\n"),
    ],
)
def test_a_small_file_that_unfolds_is_refused_early(tmp_path, monkeypatch, form, start, piece):
    monkeypatch.setattr(limits, "ROWS_PER_MB", 5000)
    monkeypatch.setattr(count_tables, "_BLOCK_LINES", 2000)
    given, file = write_form(tmp_path, form)
    packed = file.with_name(f"{file.name}.gz")
    packed.write_bytes(gzip.compress(start) + gzip.compress(piece * 500_000) * 30)
    file.unlink()
    with pytest.raises(InputError, match=r"unfolds to over|columns, and the limit"):
        read_counts(packed if given == file else given)
