"""Sample sheets, metadata and column maps."""

import csv
import io
import json
import shutil

import anndata
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cellsight
from cellsight import InputError
from cellsight.core.names import folder_name
from cellsight.runs.sheets import read_sheet
from cellsight.studies.samplesheet import read_local_sheet
from tests.samples import QUICK, saved

CLEAN = "sample,counts,max_mito,condition\n007,in/a.h5ad,12.5,treated\nb,in/b.h5ad,,control\n"


@pytest.fixture
def folder(pbmc, tmp_path):
    (tmp_path / "in").mkdir()
    for name, part in (("a", pbmc[:80]), ("b", pbmc[80:160, ::-1])):
        saved(part.copy(), tmp_path / f"in/{name}.h5ad")
    return tmp_path


def sheet(folder, text):
    (folder / "sheet.csv").write_text(text, "utf-8", newline="")
    return folder / "sheet.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("12.5", "12,5"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("sample,counts,max_mito", "Sample , COUNTS,Max mito"),
        "Run 7 samples,,,\n\n" + CLEAN.replace("\n", ",,\n,,,\n"),
        CLEAN.replace("/", "\\"),
        "xlsx",
    ],
)
def test_a_sheet_reads_as_the_clean_one(folder, text):
    path = sheet(folder, text)
    if text == "xlsx":
        book, path = openpyxl.Workbook(), folder / "sheet.xlsx"
        for row in [
            ["Title"],
            [],
            ["sample", "counts", "max_mito", "condition"],
            ["007", "in/a.h5ad", 12.5, "treated"],
            ["b", "in/b.h5ad", None, "control"],
        ]:
            book.active.append(row)
        book.save(path)
    found = [
        (r.options.sample, r.options.counts, r.options.max_mito, r.attributes)
        for r in read_local_sheet(path, {}).rows
    ]
    assert found == [
        ("007", folder / "in/a.h5ad", 12.5, {"condition": "treated"}),
        ("b", folder / "in/b.h5ad", None, {"condition": "control"}),
    ]


def test_all_errors_come_at_once_and_before_any_work(cli, folder):
    text = "sample,counts,annotator,min_genes,anotator\na,in/a.h5ad,c1-ht,,\n\nA,in/no.h5ad,,many,\n,,,,x\n"
    ended = cli("run", "--samplesheet", sheet(folder, text), "--out", folder / "out")
    assert ended.code == 2
    for place in (
        "column anotator: did you mean",
        "row 2, column annotator",
        "row 4, column counts",
        "row 4, column min_genes",
        "row 4, column sample",
        "row 5, column sample",
        "row 5, column counts",
    ):
        assert place in ended.err
    assert not (folder / "out").exists()


def test_one_bad_sample_stops_no_other_and_a_group_is_analysed_together(cli, folder):
    (folder / "in/bad.h5ad").write_text("not HDF5")
    text = (
        "sample,counts,group,condition,compare\nbad,in/bad.h5ad,,,\n"
        "../<b>a,in/a.h5ad,g,treated,condition\n=b,in/b.h5ad,g,control,\n"
    )
    ended = cli(
        "run", "--samplesheet", sheet(folder, text), "--annotator", "pbmc", "--out", folder / "out"
    )
    assert (ended.code, len(ended.errors)) == (2, 1)
    assert sorted(path.name for path in (folder / "out").glob("[!.]*")) == [
        "b",
        "b_a",
        "group-g",
        "index.html",
    ]
    index = (folder / "out/index.html").read_text()
    assert 'href="./b_a/report.html">../&lt;b&gt;a<' in index
    assert "Failed. bad.h5ad" in index

    members = [pd.read_csv(folder / f"out/{name}/cells.csv") for name in ("b_a", "b")]
    assert set(members[1]["sample"]) == {"'=b"}
    group = anndata.read_h5ad(folder / "out/group-g/cells.h5ad")
    assert list(group.obs["best_guess"]) == list(pd.concat(members)["best_guess"])
    assert list(group.obs["condition"]) == ["treated"] * 80 + ["control"] * 80
    assert (group.X[80:] != anndata.read_h5ad(folder / "in/b.h5ad")[:, group.var_names].X).nnz == 0
    assert set(pd.read_csv(folder / "out/group-g/differential.csv")["against"]) == {"treated"}
    record = json.loads((folder / "out/group-g/run.json").read_text())
    assert record["status"] == "complete"
    assert [sample["member"] for sample in record["samples"]] == ["../<b>a", "=b"]
    assert list(record["decisions"]["quality"]["qc_limits"]) == ["../<b>a", "=b"]
    assert record["calling_methods"] == [record["models"]["annotator"]["methods"]]
    assert "in 2 of 2 samples (../<b>a, =b): fewer than 100 cells" in record["not_assessed"][0]
    assert record["not_assessed"][0] in ended.out


GROUPED = (
    "sample,counts,group,condition,baseline\na,in/a.h5ad,g,treated,\nb,in/b.h5ad,g,control,{}\n"
)


@pytest.mark.parametrize(("cell", "flags"), [("control", {}), ("", {"baseline": "control"})])
def test_a_baseline_from_any_row_or_a_flag_goes_to_the_group(folder, cell, flags):
    found = read_local_sheet(sheet(folder, GROUPED.format(cell)), {"compare": "condition", **flags})
    (group,) = found.groups
    assert (group.options.compare, group.options.baseline) == ("condition", "control")
    assert [row.options.compare for row in found.rows] == ["", ""]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (GROUPED.format("ctrl"), "column baseline: 'ctrl' is none of treated, control"),
        (GROUPED.format("").replace("treated", "control"), "condition needs two values"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused_before_any_work(folder, text, fault):
    with pytest.raises(InputError, match=fault):
        read_local_sheet(sheet(folder, text), {"compare": "condition"})


def study_sheet(folder, header, *rows):
    """Each row gets a name, and a file of counts of its own."""
    lines = [f"sample,counts,{header}"]
    for number, row in enumerate(rows, 1):
        (folder / f"{number}.csv").write_text(f"counts of {number}")
        lines.append(f"s{number},{number}.csv,{row}")
    return sheet(folder, "\n".join(lines))


def test_values_stay_as_typed_and_na_is_a_blank(tmp_path):
    path = study_sheet(tmp_path, "dose,metadata,min_genes", "1.10,NA,NA", "007,,", "#N/A,n/a,")
    path.write_text(path.read_text().replace("s1,", "NA,"))
    rows = read_local_sheet(path, {}).rows
    assert [row.attributes["dose"] for row in rows] == ["1.10", "007", ""]
    assert [(row.options.metadata, row.options.min_genes) for row in rows] == [(None, None)] * 3
    assert rows[0].options.sample == "NA"


def test_values_that_differ_only_in_case_are_refused_within_a_study(tmp_path):
    path = study_sheet(
        tmp_path, "group,donor", "g,Anna", "g,Zo\xe9", "g,anna", "h,ANNA", "g,Zoe\u0301"
    )
    with pytest.raises(
        InputError, match=r"1 error:\n  row 4, column donor: 'anna' .* 'Anna' in row 2"
    ):
        read_local_sheet(path, {})


@pytest.mark.parametrize("second", ["1.csv", "./in/../1.csv", "copy.csv"])
@pytest.mark.parametrize("group", ["g", ""])
def test_one_file_in_two_rows_is_refused(folder, second, group):
    path = study_sheet(folder, "group", group, group, group)
    shutil.copy(folder / "1.csv", folder / "copy.csv")
    path.write_text(path.read_text().replace("3.csv", second))
    with pytest.raises(InputError, match=r"1 error:\n  row 4, column counts: .* as in row 2"):
        read_local_sheet(path, {})


def test_one_file_may_serve_two_studies_or_two_settings(folder):
    rows = ["a,in/a.h5ad,g,", "b,in/a.h5ad,h,", "c,in/a.h5ad,,100", "d,in/a.h5ad,,200"]
    path = sheet(folder, "\n".join(["sample,counts,group,min_genes", *rows]))
    assert len(read_local_sheet(path, {}).rows) == 4


@pytest.mark.parametrize("title", ["condition", "tissue", "group"])
def test_a_comparison_takes_all_rows_of_a_sheet_without_groups(tmp_path, title):
    found = read_local_sheet(study_sheet(tmp_path, title, "tumour", "normal"), {"compare": title})
    (group,) = found.groups
    assert (group.folder, group.members, group.options.compare) == (
        "group-all",
        ["s1", "s2"],
        title,
    )
    assert [row.attributes for row in found.rows] == [{title: "tumour"}, {title: "normal"}]
    assert {(row.options.tissue, row.options.compare) for row in found.rows} == {("", "")}


def test_a_tissue_that_the_annotator_lacks_is_refused_before_any_work(tmp_path):
    path = study_sheet(tmp_path, "tissue", "Lung", "tumour")
    with pytest.raises(InputError, match=r"1 error:\n  row 3, column tissue: is read as the flag"):
        read_local_sheet(path, {"annotator": "atlas"})


@pytest.mark.parametrize(
    ("values", "option"), [(("1", "2"), ""), (("A", "B"), ""), (("donor", ""), "donor")]
)
def test_a_column_of_replicates_numbers_is_not_the_flag(tmp_path, values, option):
    rows = [f"{arm},{value}" for arm, value in zip("xy", values, strict=True)]
    found = read_local_sheet(study_sheet(tmp_path, "arm,replicate", *rows), {"compare": "arm"})
    assert found.groups[0].options.replicate == option
    assert ("replicate" in found.rows[0].attributes) == (not option)


def test_a_design_without_p_values_is_told_from_the_sheet(tmp_path):
    path = study_sheet(tmp_path, "arm,batch", "x,1", "x,1", "y,2", "y,2")
    found = read_local_sheet(path, {"compare": "arm", "batch_key": "batch"})
    assert "batch and arm can't be told apart" in found.warnings[0]
    path = study_sheet(tmp_path, "arm,batch", "x,1", "x,2", "y,1", "y,2")
    assert read_local_sheet(path, {"compare": "arm", "batch_key": "batch"}).warnings == []


def test_a_sheet_of_lanes_names_its_runs_after_them(folder):
    (folder / "tags.csv").write_text("tag,sample,condition\nHTO1,a,x\nHTO2,b,y\n")
    path = sheet(folder, "Lane,counts,tags\nL1,in/a.h5ad,tags.csv\nL2,in/b.h5ad,tags.csv\n")
    found = read_local_sheet(path, {"compare": "condition", "covariates": "sex"})
    assert [row.options.tags for row in found.rows] == [folder / "tags.csv"] * 2
    assert (found.groups[0].members, found.groups[0].options.covariates) == (["L1", "L2"], ("sex",))


def test_a_flag_for_all_rows_is_left_out_where_it_cannot_apply(folder):
    (folder / "in/chip.png").touch()
    text = "sample,counts,image,analysis\na,in/a.h5ad,,\nb,in/b.h5ad,,no\nc,,in/chip.png,\n"
    flags = {"annotator": "pbmc", "tissue": "blood", "resolution": "2"}
    rows = [row.options for row in read_local_sheet(sheet(folder, text), flags).rows]
    assert [(row.tissue, row.resolution) for row in rows] == [
        ("blood", 2),
        ("blood", 0.5),
        ("", 0.5),
    ]


def test_two_samples_on_a_chip_get_their_own_qc(chip, tmp_path):
    table = pd.read_csv(chip.counts, index_col=0)
    shallow = table.index.str[3:5].astype(int) > 4
    table.loc[shallow, table.columns[150:]] = 0
    table.to_csv(tmp_path / "s.csv")
    rows = "".join(f"COL{c:02};N7{c:02};{'deep' if c <= 4 else 'shallow'}\n" for c in range(1, 9))
    (tmp_path / "columns.csv").write_text(f"Column;Index;Sample\n{rows}NC-COL90;N799;water\n")
    result = cellsight.run(
        out=tmp_path / "out", counts=tmp_path / "s.csv", columns=tmp_path / "columns.csv", **QUICK
    )
    cells = result.cells().merge(pd.read_csv(chip.truth))
    assert list(cells["sample"] == "shallow") == list(shallow)
    assert (cells["qc"][cells["true_occupancy"] == "Singlet"] == "pass").all()
    limits = result.record["decisions"]["quality"]["qc_limits"]
    assert limits["deep"]["min_genes"] > 3 * limits["shallow"]["min_genes"]


def test_metadata_joins_by_id_and_not_by_order(folder, pbmc):
    pd.DataFrame({"Sample": ["x", "y"] * 40, "a/b": range(80)}, pbmc.obs_names[:80])[::-1].to_csv(
        folder / "m.csv"
    )
    result = cellsight.run(
        out=folder / "out", counts=folder / "in/a.h5ad", metadata=folder / "m.csv", **QUICK
    )
    assert list(result.cells()["sample"]) == ["x", "y"] * 40
    assert list(anndata.read_h5ad(folder / "out/cells.h5ad").obs["a_b"].astype(int)) == list(
        range(80)
    )
    with pytest.raises(InputError, match="names cells like"):
        cellsight.run(out=folder / "other", counts=folder / "in/b.h5ad", metadata=folder / "m.csv")
    with pytest.raises(InputError, match="--batch-key plate: is not a column"):
        cellsight.run(out=folder / "other", counts=folder / "in/b.h5ad", batch_key="plate")


TEXT = st.text('ab é,;"=07', min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_text_survives_a_sheet(tmp_path_factory, rows, separator, ending):
    path, text = tmp_path_factory.getbasetemp() / "property.csv", io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows(
        [("sample", "note"), *rows]
    )
    path.write_text(text.getvalue(), "utf-8-sig", newline="")
    table = read_sheet(path.name, path, lambda keys: "sample" in keys, "sample")
    assert list(table.itertuples(index=False, name=None)) == rows


@given(st.text())
def test_a_name_is_one_harmless_step_of_a_path(name):
    step = folder_name(name)
    assert step
    assert step[0] not in ".-"
    assert not set(step) & set("/\\\0")
