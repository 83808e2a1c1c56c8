"""Gene symbols, from any input into every analysis."""

from pathlib import Path
from xml.etree import ElementTree

import anndata
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import read_tsv

import coexpr_dask as cx


def symbol(gene):
    return f"s-{gene.lower()}"


def named(table, header="Gene name"):
    return pd.concat([table.index.to_series(name=header).map(symbol), table], axis=1)


def assert_named(table, column="gene", symbols="symbol"):
    assert len(table)
    assert table[symbols].tolist() == list(map(symbol, table[column]))


@pytest.fixture
def table(small):
    return small.expression[0].iloc[:40]


def test_symbols_come_from_any_format(table):
    named(table).to_csv("a.csv")
    named(table, "hgnc_symbol").to_parquet("a.parquet")
    named(table, "SYMBOL").iloc[:, ::-1].to_excel("a.xlsx")
    anndata.AnnData(table.T.to_numpy(), table.T[[]], named(table, "feature_name").iloc[:, :1]).write_h5ad("a.h5ad")
    Path("a.gct").write_text("#1.2\n40\t30\n" + named(table, "Description").rename_axis("Name").to_csv(sep="\t"))
    for number, source in enumerate(["a.csv", "a.parquet", "a.xlsx", "a.h5ad", "a.gct", named(table), "0.zarr"]):
        store = cx.ingest(source, f"{number}.zarr")
        assert store.symbols == {gene: symbol(gene) for gene in table.index}
        assert store.to_pandas().sort_index(axis=1).equals(table)


def test_a_file_of_names_as_biomart_writes_it(table):
    names = pd.DataFrame({"Gene description": "a gene", "Gene name": table.index.map(symbol), "id": table.index + ".3"})
    names.loc[0, "Gene name"], names.loc[1, "Gene name"], names.loc[2, "Gene name"] = "", "nan", "nan"
    pd.concat([names, names]).to_csv("names.csv", index=False)
    network = cx.calculate_similarity(table, gene_names="names.csv", strip_suffix=True)
    assert len(network.symbols) == 39
    assert_named(network.neighbors(symbol(table.index[5]).upper()))
    with pytest.raises(cx.InputError, match=r"could be any of nan \(A000001\), nan \(A000002\)"):
        network.neighbors("nan")
    with pytest.raises(cx.InputError, match="--strip-suffix"):
        cx.calculate_similarity(table, gene_names="names.csv")


def test_names_are_added_to_a_network_without_building_it_again(table, cli):
    build = cx.calculate_similarity(table, store="s.zarr").attrs["build"]
    assert cx.calculate_similarity(named(table), store="s.zarr").attrs["build"] == build
    for name in ("e.tsv", "e.graphml"):
        cli("edges", "s.zarr", "--out", name)
    assert_named(read_tsv("e.tsv"), "partner", "partner_symbol")
    nodes = ElementTree.parse("e.graphml").findall(".//{*}node")
    assert {node.get("id"): node[0].text for node in nodes} == {gene: symbol(gene) for gene in table.index}


def test_a_comparison_names_each_species_genes(small):
    names = {gene: symbol(gene) for gene in small.expression[1].index}
    table = cx.compare(named(small.expression[0]), small.expression[1], small.orthologs, gene_names=names).conservation
    assert list(table)[:4] == ["gene_sp1", "symbol_sp1", "gene_sp2", "symbol_sp2"]
    assert_named(table, "gene_sp2", "symbol_sp2")
    assert_named(table, "best_match_sp1", "best_match_sp1_symbol")


def test_modules_and_differences_carry_symbols_and_take_them():
    expression, truth = cx.simulate_modules(200, 40, n_modules=2)
    sets = {"first": truth.query("module == 1").index.map(symbol)}
    result = cx.find_modules(named(expression), power=8, gene_sets=sets)
    for name in ("modules", "hubs", "kme"):
        assert_named(result.tables[name])
    assert result.enrichment["padj"].min() < 1e-9
    assert_named(result.tom.neighbors(symbol(result.hubs["gene"][0])), "partner", "partner_symbol")
    first, second, _ = cx.simulate_conditions()
    result = cx.compare_conditions("dgca", named(first), second)
    assert list(result.network)[:4] == ["target", "regulator", "condition", "weight"]
    assert_named(result.tables["network"], "regulator", "regulator_symbol")
    assert_named(result.tables["nodes_weights"], "id")
    assert cx.plot_rewired(result, Figure().subplots()).get_yticklabels()[0].get_text().startswith("s-")


def test_signatures_and_cells_take_lists_of_symbols():
    targets, related, expression = cx.simulate_signatures(22, 12)
    result = cx.find_signatures(list(map(symbol, targets)), related, named(expression), folds=2, original=True)
    assert result.targets == list(targets)
    assert_named(result.tables["W.matrix"], "")
    cells = cx.simulate_cells(600, 700)
    tables = named(cells.table("resting")), cells.table("active")
    result = cx.cell_networks(*tables, regulators=list(map(symbol, cells.regulators)), fast=True, min_correlation=0.1)
    assert_named(result.network, "regulator", "regulator_symbol")
    assert_named(result.tables["modules"])


def test_a_cached_network_lends_no_symbols_to_another_run(small):
    genes = [*small.expression[0].index, *small.expression[1].index]
    pd.DataFrame({"gene": genes, "symbol": [f"x{gene}" for gene in genes]}).to_csv("names.csv", index=False)
    named = cx.compare(*small.expression, small.orthologs, cache_dir="cache", gene_names="names.csv")
    plain = cx.compare(*small.expression, small.orthologs, cache_dir="cache")
    assert [len(one.conservation.filter(like="symbol").columns) > 0 for one in (named, plain)] == [True, False]
    assert [bool(one.similarities["sp1"].symbols) for one in (named, plain)] == [True, False]


def test_the_third_annotated_table_is_no_ortholog_table():
    values = cx.simulate_modules(100, 36)[0]
    tables = [values.iloc[:, n::3].assign(gene_name="x" + values.index, biotype="coding") for n in range(3)]
    assert len(cx.plan_comparison(*tables)["inputs"]) == 3
