"""A column is a sample if it behaves like its fellows, whatever its name."""

import string

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import INPUTS, public, read_tsv

import coexpr_dask as cx

FIELD = INPUTS / "field"
COUNTS, LOGS = (read_tsv(INPUTS / name, index_col=0) for name in ("sp1_counts.tsv", "sp1.tsv"))


def assert_reads_as(source, clean, **options):
    read = cx.read_expression(source, **options)
    assert (read.index.tolist(), read.shape) == (clean.index.tolist(), clean.shape)
    assert_array_equal(read, clean)


@pytest.mark.parametrize(
    ("file", "clean", "options"),
    [
        ("deseq2_stat_column/results_with_counts.csv", COUNTS, {}),
        ("deseq2_stat_column/complete.txt", COUNTS, {"samples": "????_?"}),
        ("provider_table/gene_count.tsv", COUNTS, {}),
        ("two_measures_per_sample/with_means.tsv", LOGS, {}),
        ("two_measures_per_sample/all_genes.tsv", COUNTS, {"samples": "*_count"}),
        ("two_measures_per_sample/all_genes.tsv", COUNTS, {"drop_samples": "*_fpkm"}),
        ("maxquant_table/proteinGroups.txt", 1000 * COUNTS, {"samples": "LFQ*"}),
        ("wgcna_tutorial_layout/array.csv", LOGS, {}),
        ("wgcna_tutorial_layout/array.csv", LOGS, {"sample_sheet": INPUTS / "sp1_samples.tsv"}),
        ("metadata_beside_genes/with_metadata.csv", LOGS, {"transpose": True}),
        ("merged_placeholder_ids/unnamed.tsv", COUNTS, {"merge_duplicates": True}),
        ("merged_placeholder_ids/unnamed.tsv", COUNTS, {}),
    ],
)
def test_a_file_from_the_field_reads_as_its_clean_form(file, clean, options):
    read = cx.read_expression(FIELD / file, **options)
    assert_array_equal(read.loc[clean.index], clean)
    assert read.shape == clean.shape
    assert_array_equal(cx.ingest(FIELD / file, "e.zarr", **options).to_pandas(), read)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("deseq2_stat_column/complete.txt", "leaf_1 and norm.leaf_1 look like two measures.*'norm.\\*'"),
        ("two_measures_per_sample/all_genes.tsv", "two measures.*'\\*count'"),
        ("maxquant_table/proteinGroups.txt", "two measures.*--samples 'Intensity\\*'"),
        ("one_sample_file/star_gene_counts.tsv", "one sample"),
        ("samples_in_rows_modules/datExpr.csv.gz", "--transpose"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_remedy(file, message):
    with pytest.raises(cx.InputError, match=message):
        cx.read_expression(FIELD / file)


@pytest.mark.parametrize(
    "file", ["row_metadata.gct", "column_metadata.gct", "gtex_tissue.gct", "uneven_series_matrix.txt"]
)
def test_gct_and_geo_declare_their_layout(file):
    read = cx.read_expression(FIELD / "formats" / file)
    assert (len(read), read.columns.tolist()) == (30, [f"s{number}" for number in range(6)])
    assert read.index[0] in ("g0", "p0", "ENSG00000000000.5")
    assert read.isna().sum().sum() == 2 * file.startswith("uneven")


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("file", ["counts.tsv", "serials.tsv"])
def test_ids_that_excel_spoiled_are_named_and_never_summed(file, merge, caplog):
    assert_array_equal(cx.read_expression(FIELD / "merged_placeholder_ids" / file, merge_duplicates=merge), COUNTS)
    assert "Excel" in caplog.records[0].message


def clean_table(rng, scale):
    n, m = rng.choice([60, 300, 3000]), rng.choice([6, 12, 30])
    tissues = rng.normal(0, rng.uniform(0, 1), (n, 3))[:, np.arange(m) % 3]
    mean = np.exp(rng.normal(5, 1.5, (n, 1)) + tissues + rng.normal(0, 0.3, (n, m)) + rng.normal(0, 0.3, m))
    counts = rng.poisson(mean).astype(float)
    logs = np.log2(counts + 1)
    values = {
        "counts": counts,
        "fpkm": (counts / rng.uniform(5, 50, (n, 1)) / rng.uniform(0.8, 1.2, m)).round(3),
        "logs": logs.round(3),
        "centred": (logs - logs.mean(axis=1, keepdims=True)).round(3),
    }[scale]
    table = pd.DataFrame(values, pd.Index([f"G{i}" for i in range(n)], name="gene")).add_prefix("s")
    return table.sort_values("s0", ascending=False) if rng.random() < 0.3 else table


def annotation(rng, table):
    n, values = len(table), table.to_numpy()
    start = rng.integers(1, 10**8, n)
    kinds = {
        "statistic": [rng.normal(0, 20, n).round(3)],
        "pvalue": [rng.random(n).round(4)],
        "position": [start, start + rng.integers(500, 9000, n)],
        "length": [rng.lognormal(7.5, 0.5, n).astype(int)],
        "chromosome": [np.sort(rng.choice([*"12345X"], n))],
        "counter": [np.arange(n) + rng.integers(2)],
        "rank": [values.sum(axis=1).argsort().argsort() + 1],
        "sum": [values[:, : rng.choice([3, values.shape[1]])].sum(axis=1).round(3)],
        "means": [values[:, group::3].mean(axis=1).round(3) for group in range(3)],
        "median": [np.median(values, axis=1)],
        "spread": [values.std(axis=1, ddof=1).round(3)],
        "text": [rng.choice(["a", "b", "c", "-"], n)],
    }
    chosen = rng.choice(list(kinds), rng.integers(1, 4), replace=False)
    return chosen, [column for kind in chosen for column in kinds[kind] if len(set(column)) > 3]


@pytest.mark.parametrize("scale", ["counts", "fpkm", "logs", "centred"])
@pytest.mark.parametrize("seeds", [[*range(20), 168, 322], pytest.param(range(20, 60), marks=pytest.mark.slow)])
def test_annotation_under_any_name_gives_the_clean_table_or_a_refusal(scale, seeds):
    read = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        table = clean_table(rng, scale)
        assert_reads_as(table, table)
        annotated, (kinds, columns) = table.copy(), annotation(rng, table)
        for column in columns:
            name = "".join(rng.choice(list(string.ascii_lowercase), 7))
            annotated.insert(rng.integers(annotated.shape[1] + 1), name, column)
        annotated.to_csv("table.csv")
        try:
            found = cx.read_expression("table.csv" if seed % 2 else annotated).columns.tolist()
        except cx.InputError as error:
            assert "--drop-samples" in str(error)
        else:
            assert found == table.columns.tolist(), (seed, kinds)
            read += 1
    assert read > len(seeds) / (6 if scale == "centred" else 2)  # centred samples have little in common to go by


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("measure", ["per length", "per depth", "logs"])
def test_a_second_measure_under_any_name_is_refused(measure, interleaved):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        table = clean_table(rng, "fpkm") * 30
        scaled = table / rng.uniform(0.5, 2, table.shape[1])
        second = {
            "per length": scaled / rng.uniform(1, 9, (len(table), 1)),
            "per depth": scaled,
            "logs": np.log1p(scaled),
        }
        both = pd.concat([table, second[measure].round(3).add_suffix("x")], axis=1)
        with pytest.raises(cx.InputError, match="--drop-samples"):
            cx.read_expression(both.sort_index(axis=1) if interleaved else both)


def test_an_odd_sample_is_refused_until_the_user_vouches_for_it():
    table = COUNTS.assign(root_2=np.random.default_rng(0).permutation(COUNTS["root_2"]))
    with pytest.raises(cx.InputError, match=r"root_2 \(unrelated.*--drop-samples 'root_2'"):
        cx.read_expression(table)
    assert_reads_as(table, table, samples="*")
    assert_reads_as(table, table.drop(columns="root_2"), drop_samples="root_2")


def test_a_column_that_is_left_out_is_never_parsed():
    COUNTS.assign(leaf_1=["#DIV/0!", *COUNTS["leaf_1"][1:]]).to_csv("table.csv")
    assert_reads_as("table.csv", COUNTS.drop(columns="leaf_1"), drop_samples="leaf_1")


def test_sparse_cells_are_all_samples():
    cells = cx.simulate_cells(400, 700, depth=100).table("active")
    cells = cells.loc[:, cells.any()]
    for table in (cells, np.log1p(1e4 * cells / cells.sum()), cells.iloc[:, :20]):
        assert_reads_as(table, table)


def test_no_real_table_loses_a_sample():
    files = [
        file
        for analysis in ("conservation", "differential", "modules", "signatures")
        for file in public(analysis).rglob("*.tsv.gz")
    ]
    files = [file for file in files if file.name.startswith(("sp1.", "sp2.", "cond1.", "cond2.", "expr", "counts"))]
    assert len(files) > 10
    for file in files:
        table = read_tsv(file, index_col=0, keep_default_na=False).select_dtypes("number")
        assert cx.read_expression(file).columns.tolist() == table.columns.tolist()
        logs = table if table.max(axis=None) < 30 else np.log2(table.loc[:, table.any()] + 1)
        for part in (table.iloc[:, :6], table.iloc[:, ::9], table.iloc[:100], logs.sub(logs.mean(axis=1), axis=0)):
            assert cx.read_expression(part).shape == part.shape, file


@pytest.mark.parametrize("mark", [",", "."])
def test_the_decimal_mark_must_fit_the_whole_table(mark):
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(np.geomspace(90_000, 5, 3000)[:, None] * rng.lognormal(0, 0.2, (3000, 24))))
    counts = counts.rename(index="G{}".format).add_prefix("s")
    counts.map(lambda count: f"{count:,}".replace(",", mark)).to_csv("counts.tsv", sep="\t")
    with pytest.raises(cx.InputError, match="--decimal"):
        cx.read_expression("counts.tsv")
    assert_reads_as("counts.tsv", counts, decimal="point" if mark == "," else "comma")


def small_study(n_samples=6):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(4, 2, (400, 1)) + rng.normal(0, 0.3, (400, n_samples))))
    return rng, pd.DataFrame(counts).rename(index="G{}".format).add_prefix("s")


@pytest.mark.parametrize("statistic", ["median", "min", "max", "std", "sem", "var"])
def test_a_statistic_of_one_group_is_set_aside(statistic):
    table = (small_study()[1] / 7).round(3)
    assert_reads_as(table.assign(s6=table.iloc[:, :3].agg(statistic, axis=1).round(3)), table)


@pytest.mark.parametrize("measure", ["detection", "error", "bound"])
def test_a_paired_column_of_another_quantity_is_refused(measure):
    rng, table = small_study()
    noise = rng.uniform(0.5, 1, table.shape)
    second = {"detection": noise * np.exp(-table / 30), "error": noise * table / 9, "bound": (noise * table).round()}
    both = pd.concat([table, second[measure].add_suffix(".x")], axis=1)
    with pytest.raises(cx.InputError, match=r"s0 and s0\.x look like two measures"):
        cx.read_expression(both)
    assert_reads_as(both, table, drop_samples="*.x")


def test_paired_conditions_and_an_unnumbered_control_are_samples():
    table = small_study(8)[1]
    table.columns = [f"patient{number}{kind}" for kind in ("", "_treated") for number in range(4)]
    assert_reads_as(table, table)
    assert_reads_as(table.rename(columns={"patient0": "control"}), table)


def test_a_column_unlike_the_samples_in_name_and_values_is_refused():
    table = small_study()[1]
    with pytest.raises(cx.InputError, match="--drop-samples 'level'"):
        cx.read_expression(table.assign(level=(table / table.sum() * 1e5).mean(axis=1) ** 0.9))
    with pytest.raises(cx.InputError, match="--drop-samples 'significant'"):
        cx.read_expression(table.assign(significant=(table["s0"] > 2 * table["s5"]) * 1))


def test_positions_that_outnumber_the_samples_do_not_replace_them():
    rng, table = small_study(4)
    start = rng.integers(1, 10**8, len(table))
    positions = pd.DataFrame({f"p{step}": start + step * rng.integers(900, size=len(table)) for step in range(5)})
    assert_reads_as(pd.concat([positions.set_axis(table.index), table], axis=1), table)


def test_a_table_saved_without_its_ids_is_refused():
    LOGS.to_csv("table.csv", index=False)
    with pytest.raises(cx.InputError, match=r"leaf_1, looks like values.*row names"):
        cx.read_expression("table.csv")


def test_samples_named_like_annotations_are_never_lost():
    rng, table = small_study()
    start = rng.integers(1, 10**8, len(table))
    annotated = table.assign(Start=start, End=start + 900, Total=table.sum(axis=1))
    assert_reads_as(annotated, table)
    assert_reads_as(annotated, table, samples="*")
    assert_reads_as(annotated.iloc[:12], table.iloc[:12])
    assert_reads_as(table.assign(Total=table.iloc[:, :3].sum(axis=1)), table)
    logs = np.log2(table + 1)
    assert_reads_as(logs.assign(Total=np.log2(table.sum(axis=1) + 1)), logs, samples="*")
    with pytest.raises(cx.InputError, match="no column holds numbers"):
        cx.read_expression(annotated[["Start", "End"]])
    for values in (table.assign(s5=table["s5"] // 5), table.iloc[:12], logs.sub(logs.median(axis=1) + 0.01, axis=0)):
        course = values.rename(columns={"s0": "Start", "s5": "End"})
        with pytest.raises(cx.InputError, match=r"--drop-samples '(Start,End|End,Start)'"):
            cx.read_expression(course)
        assert_reads_as(course, course, samples="*")


def test_a_virus_is_no_measure_and_gc_content_no_result():
    rng, table = small_study()
    table.columns = [f"lung_{kind}{number}" for kind in ("", "CoV_") for number in range(3)]
    assert_reads_as(table, table)
    table = small_study()[1].rename(columns={"s0": "Pool"})
    assert_reads_as(table.assign(GC=rng.uniform(0.3, 0.7, len(table))), table)
