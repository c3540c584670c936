"""Real cells in designs that once gave false findings, each run with the default options."""

import pytest

import cellsight
from cellsight import InputError


@pytest.fixture
def cases(data):
    return data / "awkward-studies"


@pytest.fixture
def sheet(cases, tmp_path):
    def run(name, **options):
        options = {"compare": "condition"} | options
        return cellsight.run(samplesheet=cases / name, out=tmp_path, **options)

    return run


@pytest.fixture
def with_metadata(cases, tmp_path):
    def run(folder, table):
        files = {"counts": cases / folder / "counts.csv.gz", "metadata": cases / folder / table}
        return cellsight.run(**files, compare="condition", out=tmp_path)

    return run


def comparison_of(result):
    (comparison,) = result.record["findings"]["comparisons"]
    return comparison


def significant(table, column="gene"):
    return set(table.loc[table["p_adjusted"] < 0.05, column])


def assert_no_p_values(result, because):
    assert because in comparison_of(result)["design"]["no_p_values_because"]
    assert result.differential()["p_value"].isna().all()
    assert result.composition()["p_value"].isna().all()


def test_one_donors_samples_are_no_replicates(sheet):
    assert_no_p_values(sheet("one-donor-each/sheet.csv"), "by donor")


@pytest.mark.parametrize(
    ("table", "column"), [("camel", "donorID"), ("participant", "participant")]
)
def test_donors_are_found_under_other_titles(with_metadata, table, column):
    result = with_metadata("donor-column-name", f"{table}.csv.gz")
    assert comparison_of(result)["design"]["replicate_column"] == column
    assert not significant(result.differential())


def test_doublet_and_unassigned_are_no_donors(with_metadata):
    assert_no_p_values(with_metadata("missing-as-level", "demux.csv"), "1 and 1 replicates")


def test_a_missing_value_is_no_condition(with_metadata):
    design = comparison_of(with_metadata("missing-as-level", "r-na.csv"))["design"]
    assert {design["group"].lower(), design["against"].lower()} == {"treated", "control"}


def test_a_missing_value_is_no_donor(sheet):
    result = sheet("donor-blank/sheet.csv")
    assert "were not compared" in " ".join(result.record["not_assessed"])
    assert not {"NA", "na"} & set(result.adata().obs["donor"].dropna())


@pytest.mark.parametrize("name", ["sheet.csv", "one-slip.csv"])
def test_one_file_in_two_rows_is_refused(sheet, name):
    with pytest.raises(InputError, match=r"row \d"):
        sheet(f"same-file-twice/{name}")


def test_a_batch_that_is_the_condition_gives_no_p_values(sheet):
    result = sheet("batch-unbalanced/confounded.csv", batch_key="batch")
    assert_no_p_values(result, "can't be told apart")


def test_globin_moves_no_share(with_metadata):
    result = with_metadata("haemoglobin-composition", "meta.csv.gz")
    assert not significant(result.composition(), "cell_type")
    assert result.samples()["ambient_share"].max() > 0.15


def test_sex_and_globin_are_pointed_out(sheet):
    cautions = comparison_of(sheet("sex-and-blood/sheet.csv"))["cautions"]
    assert {"sex", "globin"} <= {caution["kind"] for caution in cautions}


def test_genes_that_only_one_arm_lists_are_tested(sheet):
    genes = significant(sheet("detected-genes-only/sheet.csv").differential())
    assert {"CXCL11", "CCL8", "RSAD2"} <= genes


def test_sorted_lineages_stay_apart(sheet):
    cells = sheet("sorted-samples/sheet.csv", compare=None).cells().query("qc == 'pass'")
    is_t = cells["broad_type"].str.endswith("T")
    in_t_cluster = is_t.groupby(cells["cluster"]).transform("mean") > 0.5
    assert in_t_cluster[cells["broad_type"].isin(["NK", "B"])].mean() < 0.05


def test_seurats_column_of_samples_gives_replicates(cases, tmp_path):
    result = cellsight.run(
        counts=cases / "orig-ident/seurat.h5ad", compare="condition", out=tmp_path
    )
    assert len(result.samples()) == 6
    assert result.differential()["p_value"].notna().any()


def test_six_hours_of_interferon_change_genes_and_no_share(data, tmp_path):
    """It makes the naive T cells that are in doubt between CD4 and CD8 look like CD4."""
    counts = data / "studies/kang2018_8_donors_ctrl_stim.h5ad"
    result = cellsight.run(counts=counts, compare="condition", out=tmp_path)
    assert significant(result.composition(), "cell_type") == set()
    assert {"ISG15", "CXCL10"} <= significant(result.differential())
