"""Count tables as people save them."""

import numpy as np
import pytest

from cellsight import InputError
from tests.count_files import N_CELLS, N_GENES, as_table, study
from tests.samples import read_counts

CLEAN = "gene,cell_1,cell_2,cell_3\nACTB,120,0,33.5\nCD3E,0,4,1\nMS4A1,7,0.25,1200\n"
VALUES = [[120, 0, 7], [0, 4, 0.25], [33.5, 1, 1200]]
LIST = (
    "gene,cell,count\nACTB,cell_1,120\nCD3E,cell_2,4\nACTB,cell_3,33.5\nCD3E,cell_3,1\n"
    "MS4A1,cell_1,7\nMS4A1,cell_2,0.25\nMS4A1,cell_3,1200\n"
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def read(tmp_path, text, **options):
    (tmp_path / "s.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_counts(tmp_path / "s.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("gene", "GENE").rstrip(),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Counts of run 7,,,\nExported, 2024\n\n" + CLEAN,
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ", "),
        CLEAN.removeprefix("gene,").replace(",", " "),
        '"' + CLEAN.replace(",", '","').replace("\n", '"\n"').replace(".", ",")[:-1],
        CLEAN + "Total,127,4.25,1234.5\n",
        ",gene,cell_1,cell_2,cell_3\n0,ACTB,120,0,33.5\n1,CD3E,0,4,1\n2,MS4A1,7,0.25,1200\n",
        "# featureCounts\nGeneid\tChr\tLength\tcell_1\tcell_2\tcell_3\n"
        "ACTB\tchr7\t900\t120\t0\t33.5\nCD3E\tchr11\t800\t0\t4\t1\nMS4A1\tchr11\t700\t7\t0.25\t1200\n",
        "id,cell_1,cell_2,cell_3,symbol\n"
        "ENSG00000075624,120,0,33.5,ACTB\nENSG00000198851,0,4,1,\nENSG00000156738,7,0.25,1200,MS4A1\n",
        "gene,Chr,Start,cell_1,cell_2,cell_3,gene_length\n"
        "ACTB,7,55,120,0,33.5,900\nCD3E,11,118,0,4,1,800\nMS4A1,X,60,7,0.25,1200,700\n",
        "gene,cell_1,width,cell_2,cell_3\nACTB,120,9,0,33.5\nCD3E,0,8,4,1\nMS4A1,7,7,0.25,1200\n",
        ",ACTB,CD3E,MS4A1,type\ncell_1,120,0,7,B\ncell_2,0,4,0.25,T\ncell_3,33.5,1,1200,B\n",
        "id,cell_1,cell_2,cell_3,\n"
        "ENSG00000075624,120,0,33.5,ACTB\nENSG00000198851,0,4,1,CD3E\nENSG00000156738,7,0.25,1200,MS4A1\n",
        LIST,
        "".join(f"{n or ''},{line}\n".lstrip(",") for n, line in enumerate(LIST.splitlines())),
        LIST + "Total,,1365.75\n",
        "".join("{2};{1};note;{0}\n".format(*line.split(",")) for line in LIST.splitlines()),
        LIST.partition("\n")[2],
        ",ACTB,CD3E,MS4A1\ncell_1,120,0,7\ncell_2,0,4,0.25\ncell_3,33.5,1,1200\n",
    ],
)
def test_a_table_reads_as_the_clean_one(tmp_path, text):
    found = read(tmp_path, text)
    assert found.values.tolist() == VALUES
    assert list(found.genes["symbol"]) == ["ACTB", "CD3E", "MS4A1"]
    assert list(found.obs["cell_id"]) == ["cell_1", "cell_2", "cell_3"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "gene;cell_1;cell_2\nACTB;1.200;3\nCD3E;5;0\n",
            "'1.200' in line 2, which could be a decimal or a thousands",
        ),
        (CLEAN.replace("1200", '"1,200"'), "'1,200' in line 4, which could be"),
        (SEMICOLONS.replace("1200", "1.200"), "'1.200' in line 4, which could be"),
        (CLEAN.replace("\n", "\n,UMIs,UMIs,UMIs\n", 1), "two header rows, in lines 1 and 2"),
        (CLEAN.replace(",4,", ",,"), "'' in line 3, column cell_2"),
        (CLEAN.replace(",4,", ",four,"), "'four' in line 3, column cell_2"),
        (CLEAN + "CD4,1\n", "1 values in line 5, for 3 columns"),
        (CLEAN.partition("\n")[2], "no header"),
        (LIST + LIST.partition("\n")[2], "more than once for a cell"),
        ("gene,cell_1,cell_2,\nACTB,5,0,5\nCD3E,0,0,0\n", "no title for column 4"),
        ("%%MatrixMarket matrix coordinate integer general\n1 1 1\n1 1 1\n", "end in .mtx"),
        ("x,a,b\nc,1,2\nd,3,4\n", "--genes-in"),
        (CLEAN.encode("utf-16"), "is not UTF-8 text"),
        (CLEAN.replace("CD3E", "CD\x003E"), "NUL character in line 3"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_unnamed_and_numbered_cells(tmp_path):
    assert read(tmp_path, "ACTB,CD3E\n5,1\n0,2\n").values.tolist() == [[5, 1], [0, 2]]
    assert read(tmp_path, ",0,1\nACTB,5,0\nCD3E,1,2\n").values.tolist() == [[5, 1], [0, 2]]
    assert read(tmp_path, "gene,only\nACTB,5\nCD3E,1\n").values.tolist() == [[5, 1]]
    assert read(tmp_path, "x,a,b\nc,1,2\nd,3,4\n", genes_in="rows").values.tolist() == [
        [1, 3],
        [2, 4],
    ]


@pytest.mark.parametrize("title", ["GeneID", "Gene % GC content", "rowSums"])
def test_a_column_of_numbers_about_the_genes_is_no_cell(tmp_path, title):
    table = as_table(study()).assign(**{title: np.arange(N_GENES) + 100})
    found = read(tmp_path, table.to_csv())
    assert found.values.shape == (N_CELLS, N_GENES)
    assert list(found.notes.decisions["set_aside"].values()) == [[title]]


@pytest.mark.parametrize("title", ["Cell", "id"])
def test_cells_numbers_are_no_gene_whatever_their_title(tmp_path, title):
    numbers = [str(1000 + 37 * n) for n in range(N_CELLS)]
    found = read(tmp_path, as_table(study()).T.set_axis(numbers).to_csv(index_label=title))
    assert (list(found.obs["cell_id"]), len(found.genes)) == (numbers, N_GENES)


def test_with_the_symbols_last_the_first_column_is_a_cell_whatever_its_title(tmp_path):
    table = as_table(study()).set_axis([f"lib{n}x" for n in range(N_CELLS)], axis=1)
    found = read(tmp_path, table.assign(symbol=table.index).to_csv(index=False))
    assert found.values.tolist() == table.T.to_numpy().tolist()
