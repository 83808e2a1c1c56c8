"""Expression as users bring it: the right values or a clear error."""

import csv
import gzip
import io
import re
from pathlib import Path

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from support import INPUTS, read_tsv

import coexpr_dask as cx
from coexpr_dask.io import expression_file

CLEAN = read_tsv(INPUTS / "sp1.tsv", index_col=0)
TEXT = (INPUTS / "sp1.tsv").read_text()
COUNTS = read_tsv(INPUTS / "sp1_counts.tsv", index_col=0)


def assert_same(found, expected):
    assert found.index.tolist() == expected.index.tolist()
    assert found.columns.tolist() == expected.columns.tolist()
    assert_array_equal(found, expected)


def read_text(text, **options):
    Path("table.txt").write_bytes(text.encode())
    return cx.read_expression("table.txt", **options)


@pytest.mark.parametrize("path", sorted((INPUTS / "expression").iterdir()), ids=lambda path: path.name)
def test_every_layout_gives_its_clean_form(path):
    clean = INPUTS / f"{path.name[:3]}{'_counts' if 'counts' in path.name else ''}.tsv"
    stored = cx.ingest(path, "e.zarr", transpose="samples_in_rows" in path.name)
    assert_same(stored.to_pandas(), read_tsv(clean, index_col=0))


def compare_with(cli, path, *flags, status):
    others = INPUTS / "sp2.tsv", "--orthologs", INPUTS / "orthologs.tsv"
    return cli("compare", path, *others, "--out", "out", "--no-report", *flags, status=status).stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("duplicate_gene_ids.tsv", "AVP1G00210 on lines 6 and 21"),
        ("duplicate_sample_names.tsv", "root_1 appears more than once"),
        ("text_in_numeric_cell.tsv", "line 18: column stem_1 holds '#DIV/0!'"),
        ("infinite_value.tsv", r"line 9: .*\(-inf\) in column leaf_3"),
        ("short_row.tsv", "line 34: the row has 11 of 13 cells"),
        ("empty_gene_id.tsv", "line 15: the gene id is empty"),
        ("version_suffix_ids.tsv", r"(?s)like AVP1G00010, .* has AVP1G00010\.2, .* match without .*--strip-suffix"),
        ("two_samples.tsv", r"too few samples \(2\)"),
        ("header_only.tsv", "no genes"),
        ("no_header.tsv", "line 1: the header looks like data"),
        ("truncated.tsv.gz", "cut short"),
        ("gct_rows_missing.gct", "60 rows are declared and 50 found"),
        ("series_matrix_without_table.txt", "supplementary files"),
        ("download_is_a_web_page.tsv", "HTML"),
        ("../expression/sp1_samples_in_rows.csv", "match the matrix's columns.*--transpose"),
    ],
)
def test_bad_files_are_refused_by_name_and_place(cli, name, message):
    error = compare_with(cli, INPUTS / "bad" / name, status=2).partition("Error:")[2]
    assert re.search(message, error), error
    assert name in error
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("name", "notice", "equals"),
    [
        ("excel_mangled_ids.tsv", r"1-Mar \(line 4\), 2-Sep \(line 12\), 2.31E\+13 \(line 31\)", None),
        ("excel_date_cells.xlsx", r"2 ids look like dates.*line 4.*line 12", None),
        ("missing_values.tsv", "3 missing values are kept as gaps: line 5, line 10, line 26", None),
        ("constant_genes.tsv", r"2 constant \(AVP1G00260, AVP4G00340\)", None),
        ("gene_named_nan.tsv", "60 genes", None),
        ("trailing_space_ids.tsv", "20 ids had spaces", CLEAN),
        ("htseq_summary_rows.tsv", "5 summary rows were dropped", COUNTS),
        ("length_column.tsv", "set aside: Length", COUNTS),
    ],
)
def test_doubtful_files_run_with_a_notice(cli, name, notice, equals):
    assert re.search(notice, compare_with(cli, INPUTS / "bad" / name, status=0))
    assert np.isfinite(read_tsv("out/conservation.tsv")["CCS"]).all()
    table = cx.read_expression(INPUTS / "bad" / name)
    assert np.isnan(table.to_numpy()).sum() == (3 if name == "missing_values.tsv" else 0)
    assert ({"nan", "NA"} <= set(table.index)) == (name == "gene_named_nan.tsv")
    if equals is not None:
        assert_same(table, equals)


@pytest.mark.parametrize(
    ("path", "flag"),
    [("bad/version_suffix_ids.tsv", "--strip-suffix"), ("expression/sp1_samples_in_rows.csv", "--transpose")],
)
def test_the_option_that_an_error_offers_mends_it(cli, path, flag):
    compare_with(cli, INPUTS / path, flag, status=0)
    mended = Path("out/conservation.tsv").read_text()
    compare_with(cli, INPUTS / "sp1.tsv", "--overwrite", status=0)
    assert mended == Path("out/conservation.tsv").read_text()


@settings(max_examples=150)
@given(
    delimiter=st.sampled_from("\t;, |"),
    comma=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    corner=st.sampled_from([["Gene"], ["GENE_ID"], [""], ["#gene"], []]),
    title=st.sampled_from([[], [["Table S1. Expression, log2"], []], [["Table S1", *[""] * 12]], [["# made 2020"]]]),
    blanks=st.lists(st.tuples(st.integers(0, 60), st.sampled_from([[], [""] * 13])), max_size=3),
    trailing=st.booleans(),
    prefix=st.sampled_from(["", "Gène_", "øß"]),
    compress=st.booleans(),
)
def test_any_way_of_saving_gives_the_same_table(
    delimiter, comma, newline, encoding, quoting, corner, title, blanks, trailing, prefix, compress
):
    expected = CLEAN.rename(index=lambda gene: prefix + gene)
    end = [""] * (trailing and delimiter != " ")
    rows = [[gene, *(str(v).replace(".", ",") if comma else v for v in row), *end] for gene, row in expected.iterrows()]
    for place, blank in blanks:
        rows.insert(place, blank)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=newline)
    writer.writerows([*title, [*corner, *expected.columns, *end], *rows])
    content = text.getvalue().encode(encoding)
    path = Path("table.txt.gz" if compress else "table.txt")
    path.write_bytes(gzip.compress(content) if compress else content)
    assert_same(cx.read_expression(path), expected)


@settings(max_examples=300)
@given(
    name=st.sampled_from(
        ["sp1.tsv", "expression/sp1.gct", "expression/sp1_write_csv2.csv", "expression/sp1_utf16.txt"]
    ),
    edits=st.lists(
        st.tuples(
            st.integers(0, 200) | st.integers(0, 7000),
            st.integers(0, 3) | st.integers(0, 7000),
            st.binary(max_size=3) | st.sampled_from([b'"', b"\t", b"\n", b"\r", b",", b"#", b"\0", b"1e999", b" "]),
        ),
        min_size=1,
        max_size=3,
    ),
)
@pytest.mark.slow
def test_a_mangled_file_gives_a_table_or_a_clear_error(name, edits):
    content = (INPUTS / name).read_bytes()
    for start, length, insert in edits:
        content = content[:start] + insert + content[start + length :]
    Path("mangled.txt").write_bytes(content)
    try:
        table = cx.read_expression("mangled.txt")
    except cx.InputError as error:
        assert "mangled.txt" in str(error)
    else:
        assert table.index.is_unique
        assert not np.isinf(table).any(axis=None)


@given(st.sampled_from([".tsv", ".xlsx", ".parquet", ".h5ad", ".tsv.gz", ".zip", ".bz2"]), st.binary(max_size=60))
def test_arbitrary_bytes_are_refused(ending, content):
    Path(f"noise{ending}").write_bytes(content)
    with pytest.raises(cx.InputError, match="noise"):
        cx.calculate_pcc_mr(f"noise{ending}")


def test_streaming_in_small_blocks_keeps_values_and_line_numbers(monkeypatch):
    monkeypatch.setattr(expression_file, "BLOCK_BYTES", 300)
    lines = TEXT.splitlines()
    lines[10:10] = ["", "# a note"]
    assert_same(read_text("\n".join(lines)), CLEAN)
    with pytest.raises(cx.InputError, match="AVP1G00010 on lines 2 and 64"):
        read_text("\n".join([*lines, lines[1]]))


@pytest.mark.parametrize(("mark", "decimal"), [(",", "point"), (".", "comma")])
def test_thousands_marks_are_not_guessed(mark, decimal):
    text = COUNTS.map(lambda count: f"{count:,}".replace(",", mark)).to_csv(sep="\t")
    with pytest.raises(cx.InputError, match="--decimal"):
        read_text(text)
    assert_same(read_text(text, decimal=decimal), COUNTS)
    assert_same(
        read_text(CLEAN.to_csv(sep="\t", float_format="%.3f", decimal=mark)), CLEAN.map(lambda v: float(f"{v:.3f}"))
    )


@pytest.mark.parametrize("gene", ["厄痪狸臭厄痪狸臭厄痪", "Лету", "β-tubulin"])
def test_utf8_is_never_taken_for_another_encoding(gene):
    assert read_text(TEXT.replace("AVP1G00010", gene)).index[0] == gene


def test_a_sample_with_no_name_does_not_shift_the_others():
    with pytest.raises(cx.InputError, match="has no name"):
        read_text(TEXT.replace("\tseed_3", ""))


def test_unambiguous_thousands_are_read():
    assert_same(read_text(COUNTS.map(lambda count: f"{count:,}".replace(",", "\xa0")).to_csv(sep=";")), COUNTS)
    assert_same(read_text(COUNTS.map("{:,.2f}".format).to_csv()), COUNTS)


def test_row_numbers_annotation_and_numeric_names():
    assert_same(read_text(CLEAN.reset_index().to_csv()), CLEAN)
    assert_same(read_text(CLEAN.assign(note="kinase, putative").to_csv()), CLEAN)
    hours = CLEAN.set_axis([str(hour) for hour in range(12)], axis=1)
    assert_same(read_text(hours.to_csv()), hours)
    entrez = CLEAN.set_axis([str(7000 + 3 * gene) for gene in range(60)])
    assert_same(read_text(entrez.to_csv()), entrez)


@pytest.mark.parametrize("column", ["leaf_1", "stem_1", "seed_3"])
def test_a_sample_of_failed_formulae_is_never_taken_for_annotation(column):
    with pytest.raises(cx.InputError, match=f"column {column} holds '#REF!'"):
        read_text(CLEAN.assign(**{column: "#REF!"}).to_csv())


def test_a_workbook_with_several_tables_or_an_error_cell():
    with pd.ExcelWriter("book.xlsx") as book:
        COUNTS.to_excel(book, sheet_name="counts")
        CLEAN.to_excel(book, sheet_name="log", startrow=2, startcol=1)
    with pytest.raises(cx.InputError, match=r"counts, log.*--sheet"):
        cx.read_expression("book.xlsx")
    assert_same(cx.read_expression("book.xlsx", sheet="log"), CLEAN)
    book = openpyxl.load_workbook("book.xlsx")
    book["log"]["D9"] = "#DIV/0!"
    book.save("book.xlsx")
    with pytest.raises(cx.InputError, match="line 9: column leaf_2 holds '#DIV/0!'"):
        cx.read_expression("book.xlsx", sheet="log")


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_in_memory_and_on_disk(kind):
    obs, var = (pd.DataFrame(index=labels.astype(object)) for labels in (CLEAN.columns, CLEAN.index))
    data = anndata.AnnData(kind(CLEAN.to_numpy().T), obs, var, layers={"counts": kind(COUNTS.to_numpy().T)})
    data.write_h5ad("data.h5ad")
    for source in (data, "data.h5ad"):
        assert_same(cx.read_expression(source), CLEAN)
        assert_same(cx.read_expression(source, layer="counts"), COUNTS)


def test_frames_arrays_and_parquet():
    CLEAN.to_parquet("indexed.parquet")
    CLEAN.reset_index().assign(gene_name="x").to_parquet("column.parquet", index=False)
    array = xr.DataArray(CLEAN, dims=("gene", "sample"))
    for source in (
        CLEAN,
        CLEAN.reset_index(),
        CLEAN.astype(object),
        array,
        array.T.chunk(5),
        "indexed.parquet",
        "column.parquet",
    ):
        assert_same(cx.read_expression(source), CLEAN)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (CLEAN.to_numpy(), "DataFrame"),
        (CLEAN.reset_index(drop=True), "no gene ids"),
        (CLEAN.iloc[[0, 1, 0]], "duplicate gene id AVP1G00010 on rows 1 and 3"),
        (CLEAN.replace(7.3923, np.inf), "infinite"),
        (CLEAN.map(lambda value: "low" if value == 7.3923 else value), "'low' in column leaf_2"),
        (CLEAN.iloc[:0], "no genes"),
    ],
)
def test_bad_objects_are_refused(source, message):
    with pytest.raises(cx.InputError, match=message):
        cx.calculate_pcc_mr(source)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("place", [0, 60])
def test_a_row_of_totals_is_dropped_under_any_name(place, caplog):
    counts = pd.read_csv(INPUTS / "sp1_counts.tsv", sep="\t", index_col=0)
    pd.concat([counts[:place], counts.sum().to_frame("library size").T, counts[place:]]).to_csv("table.csv")
    for read in (cx.read_expression("table.csv"), cx.ingest("table.csv", "e.zarr").to_pandas()):
        assert read.to_dict() == counts.to_dict()
    assert "summary rows were dropped: library size" in caplog.text
