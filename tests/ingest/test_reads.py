import gzip
import itertools
import shutil

import anndata
import numpy as np
import pytest

import cellsight
from cellsight import InputError
from cellsight.ingest.reads import fastq_blocks
from cellsight.ingest.reads.demultiplex import demultiplex, rows_of
from cellsight.ingest.reads.quantify import read_tx2gene, run_kallisto
from tests.reads import write_reads
from tests.samples import QUICK


@pytest.fixture(scope="module")
def reads(tmp_path_factory):
    return write_reads(tmp_path_factory.mktemp("reads"))


def test_kallisto_recovers_each_sites_counts(reads, tmp_path):
    options, truth = reads
    result = cellsight.run(out=tmp_path, **options, **QUICK)
    found, cells = anndata.read_h5ad(tmp_path / "cells.h5ad"), result.cells().set_index("cell_id")
    assert len(cells) == 81
    assert list(found.var["symbol"][:2]) == ["SIM0", "SIM1"]
    for site, counts in truth.items():
        estimated = found[site].X.toarray()[0]
        assert np.corrcoef(estimated, counts)[0, 1] >= 0.99 if counts.any() else estimated.sum() < 3
        assert estimated.sum() == pytest.approx(counts.sum(), rel=0.03, abs=3)
    assert cells.loc[["COL01_ROW01", "COL11_ROW01"], "sample"].tolist() == ["left", "right"]
    assert "control" in cells.loc["control-PC1-COL91", "qc"]
    assert "without UMIs" in result.record["decisions"]["quality"]["expression_doublets"]


def test_barcodes_match_as_in_the_vendors_script():
    rows = rows_of(np.array(list(itertools.product(b"ACGTN", repeat=6)), np.uint8))
    assert np.bincount(rows).tolist() == [15_625 - 1000] + [25] * 40
    some = np.frombuffer(b"CACGTANACGTAGAGCTAcACGTANNCGTACACG.A", np.uint8).reshape(-1, 6)
    assert rows_of(some).tolist() == [1, 1, 40, 0, 0, 0]


@pytest.mark.parametrize("block", [37, 4096])
@pytest.mark.parametrize(
    ("names", "ending"), [(("/1", "/2"), "\n"), ((" 1:N", " 2:N"), ""), (("", ""), "\n\n")]
)
def test_records_of_any_length_reach_their_row_whole(tmp_path, monkeypatch, block, names, ending):
    monkeypatch.setattr(fastq_blocks, "_BLOCK", block)
    reads = [("CACGTATT", "ACGT"), ("CAC", "A"), ("GAGCTA", "GG"), ("CACGTT", "TTTTTTT")] * 5
    records = [
        [f"@r{i}{names[m]}\n{r[m]}\n+\n{'@' * len(r[m])}" for i, r in enumerate(reads)]
        for m in (0, 1)
    ]
    pair = tmp_path / "R1.fastq", tmp_path / "R2.fastq"
    for path, texts in zip(pair, records, strict=True):
        path.write_text("\n".join(texts) + ending)
    n_pairs = demultiplex([pair], tmp_path)
    assert (n_pairs[0], n_pairs[1], n_pairs[40], sum(n_pairs)) == (5, 10, 5, 20)
    assert (tmp_path / "40.fastq").read_text().count("\n") == 20
    assert all(
        f"{text}\n" in (tmp_path / "1.fastq").read_text()
        for text in records[1][::4] + records[1][3::4]
    )
    pair[1].write_text("\n".join(records[1])[:-1])
    with pytest.raises(InputError, match="can't be read"):
        demultiplex([pair], tmp_path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("cut gzip", "can't be read"),
        ("short", "not mates"),
        ("long", "not mates"),
        ("shifted", "not mates"),
    ],
)
def test_a_truncated_or_mismatched_pair_is_an_error(reads, tmp_path, damage, cause):
    first, second = sorted(reads[0]["fastq"].glob("*COL11*_R?_*"))
    lines = gzip.decompress(second.read_bytes()).splitlines(keepends=True)
    changed = {"short": lines[:-4], "long": lines + lines[:4], "shifted": lines[4:] + lines[:4]}
    (tmp_path / "R2.fastq.gz").write_bytes(
        gzip.compress(b"".join(changed[damage]), 1)
        if damage in changed
        else second.read_bytes()[:-99]
    )
    with pytest.raises(InputError, match=cause):
        demultiplex([(first, tmp_path / "R2.fastq.gz")], tmp_path)


def test_what_is_absent_is_named(reads, tmp_path, monkeypatch):
    options = reads[0] | {
        "fastq": shutil.copytree(reads[0]["fastq"], tmp_path / "fastq"),
        "out": tmp_path / "out",
    }
    with pytest.raises(InputError, match="can't be used by kallisto"):
        cellsight.run(**options | {"index": options["columns"]})
    next(options["fastq"].glob("*COL11*R2*")).unlink()
    with pytest.raises(InputError, match="lacks the mate of"):
        cellsight.run(**options)
    next(options["fastq"].glob("*COL11*R1*")).unlink()
    with pytest.raises(InputError, match="has no reads of COL11"):
        cellsight.run(**options)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="kallisto: is needed"):
        cellsight.run(**options)


def test_an_index_of_another_version_names_both(reads, tmp_path):
    content = reads[0]["index"].read_bytes()
    own = int.from_bytes(content[:8], "little")
    (tmp_path / "later.idx").write_bytes((own + 3).to_bytes(8, "little") + content[8:])
    fastq = next(reads[0]["fastq"].glob("*COL11*R2*"))
    with pytest.raises(
        InputError, match=f"of version {own + 3}, and this kallisto reads version {own}"
    ):
        run_kallisto("later.idx", tmp_path / "later.idx", fastq, tmp_path / "out")


def test_a_table_maps_transcripts_as_a_gtf_does(reads, tmp_path):
    from_gtf = read_tx2gene("gtf", reads[0]["tx2gene"])
    from_gtf.rename(index=lambda name: f"{name}.3").to_csv(tmp_path / "t.csv")
    assert read_tx2gene("table", tmp_path / "t.csv").loc[from_gtf.index].equals(from_gtf)
