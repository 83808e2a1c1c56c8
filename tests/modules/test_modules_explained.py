"""Modules that say where they are high and what they hold, and that can be exported."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import INPUTS, open_page, read_tsv

import coexpr_dask as cx

SMALL = "--min-module-size", 8, "--power", 12, "--no-report"


def test_one_module_is_exported_with_its_nodes(cli):
    cli("modules", INPUTS / "sp1.tsv", *SMALL, "--out", "m")
    genes = read_tsv("m/modules.tsv", index_col=0).query("module == 1")
    cli("edges", "m/tom.zarr", "--module", 1, "--out", "one.graphml")
    graph = ElementTree.parse("one.graphml")
    nodes = {node.get("id"): {one.get("key"): one.text for one in node} for node in graph.findall(".//{*}node")}
    assert (len(nodes), len(graph.findall(".//{*}edge"))) == (21, 210)
    assert {gene for gene, about in nodes.items() if about["hub"] == "true"} == set(genes["kME"].nlargest(10).index)
    assert {(about["module"], about["color"]) for about in nodes.values()} == {("1", "turquoise")}
    Path("genes.txt").write_text("\n".join(genes.index[:5]))
    cli("edges", "m/tom.zarr", "--genes", "genes.txt", "--module", "turquoise", "--top", 2, "--out", "five.tsv")
    whole, edges = (
        cx.open_similarity("m/tom.zarr").to_pandas().loc[genes.index[:5], genes.index[:5]],
        read_tsv("five.tsv"),
    )
    for gene, rows in edges.groupby("gene"):
        assert rows["partner"].tolist() == whole[gene].drop(gene).nlargest(2).index.tolist()
    assert read_tsv("five.nodes.tsv", index_col=0)["kME"].to_dict() == pytest.approx(genes["kME"][:5].to_dict())
    assert "1 turquoise" in cli("edges", "m/tom.zarr", "--module", 9, "--out", "x.tsv", status=2).stderr


def test_traits_name_the_level_in_which_a_module_is_highest(cli):
    cli("modules", INPUTS / "sp1.tsv", *SMALL, "--traits", INPUTS / "field/traits_direction/traits.tsv", "--out", "m")
    highest = read_tsv("m/module_traits.tsv").query("module == 1").set_index("trait")["highest"]
    assert highest[["disease", "genotype"]].tolist() == ["case", "KO"]


@pytest.mark.slow
def test_the_modules_of_two_species_are_matched_through_orthologs(cli):
    for name in ("sp1", "sp2"):
        cli("modules", INPUTS / f"{name}.tsv", *SMALL, "--out", name)
    inputs = INPUTS / "sp1.tsv", INPUTS / "sp2.tsv", "--orthologs", INPUTS / "orthologs.tsv", "--strict"
    cli("preservation", *inputs, "--modules", "sp1", "--test-modules", "sp2", "--out", "p")
    best = read_tsv("p/overlap.tsv").query("best_match")
    assert best[["module", "test_module", "overlap"]].to_numpy().tolist() == [[1, 2, 12], [2, 3, 11], [3, 1, 12]]
    assert read_tsv("p/preservation.tsv")["Zsummary"].count() == 3


@pytest.mark.slow
def test_a_module_of_one_tissue_in_one_sex():
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"tissue": np.repeat(["gonad", "gut", "head"], 12), "sex": ["F", "M"] * 18}).rename(
        index="s{}".format
    )
    testis, gut = (sheet["tissue"] + sheet["sex"] == "gonadM").to_numpy(), (sheet["tissue"] == "gut").to_numpy()
    values = 4 * np.repeat([testis, gut], [60, 40], axis=0) + rng.normal(8, 1, (100, 36))
    table = pd.DataFrame(values, [f"g{n}" for n in range(100)], sheet.index)
    sets = pd.DataFrame({"term": "GO:1", "description": "<i>sperm</i>", "gene": table.index[:20]})
    result = cx.find_modules(table, power=6, traits=sheet, gene_sets=sets, out="out")
    assert result.summary.set_index("module")["highest_in"][[1, 2]].tolist() == [
        "tissue × sex: gonad × M",
        "tissue: gut",
    ]
    scores = result.eigengenes["ME1"] / result.eigengenes["ME1"].std()
    means = read_tsv("out/module_levels.tsv").query("module == 1 and trait == 'sex'").set_index("level")["mean"]
    assert means.to_dict() == pytest.approx(scores.groupby(sheet["sex"]).mean().to_dict())
    assert set(result.enrichment["genes"][0].split(", ")) == set(table.index[:20])
    ax = cx.plot_eigengenes(result, Figure().subplots())
    assert "gonad × M" in [label.get_text() for label in ax.get_xticklabels()]
    assert "1 turquoise" in [label.get_text() for label in ax.get_yticklabels()]
    assert {text.get_text() for text in cx.plot_hubs(result, 2, Figure().subplots()).texts} < set(table.index[60:])
    with open_page("out/report.html") as page:
        card = page.locator("article").first.inner_text()
    assert all(text in card for text in ("Module 1 turquoise", "60", "gonad × M", "<i>sperm</i>"))


@pytest.mark.parametrize("levels", [("control", "Treated"), ("K", "Na")])
def test_the_later_level_counts_as_one_for_wgcnas_own_eigengenes(levels):
    traits = pd.DataFrame({"group": np.repeat(levels, 10)}).rename(index="s{}".format)
    eigengenes = pd.DataFrame({"MEblue": np.arange(20.0)}, traits.index)
    row = cx.module_traits(eigengenes, traits).iloc[0]
    assert (row["module"], row["highest"]) == ("blue", levels[1])
    assert row["statistic"] == pytest.approx(np.corrcoef(np.arange(20), np.arange(20) // 10)[0, 1])


def test_modules_may_be_colours_and_a_gene_may_be_listed_twice():
    numbers = pd.Series(np.repeat([0, 1, 2], 20)).rename(index="g{}".format)
    colours = numbers.map({0: "grey", 1: "blue", 2: "brown"})
    colours = pd.concat([colours, colours[25:30]])
    sets = {"one": numbers.index[15:35].tolist(), "two": numbers.index[38:].tolist()}
    pairs = pd.DataFrame({"gene_sp1": numbers.index, "gene_sp2": "x", "CCS": np.linspace(0, 1, 60)})
    by_number, by_colour = (cx.module_enrichment(labels, sets) for labels in (numbers, colours))
    assert by_colour["module"].tolist() == ["blue", "blue", "brown", "brown"]
    pd.testing.assert_frame_equal(by_colour.drop(columns="module"), by_number.drop(columns="module"))
    assert cx.module_conservation(colours, pairs)["n_genes"].tolist() == [20, 20, 20]
    with pytest.raises(cx.InputError, match=r"method must be one of.*got a DataFrame"):
        cx.compare_conditions(pairs, pairs)


def test_species_that_use_one_id_for_different_genes_are_not_mixed_up():
    labels = pd.Series(np.repeat([1, 2], 20)).rename(index="g{}".format)
    pairs = pd.DataFrame({"gene_sp1": labels.index[::-1], "gene_sp2": labels.index, "CCS": labels.to_numpy() / 4})
    with pytest.raises(cx.InputError, match="the species is not clear"):
        cx.module_conservation(labels, pairs)
    for clear in (pairs.drop(columns="gene_sp1"), pairs.assign(gene_sp1=labels.index)):
        assert cx.module_conservation(labels, clear)["median_CCS"].tolist() == [0.25, 0.5]
    with pytest.raises(cx.InputError, match="as a Series"):
        cx.module_conservation(labels.to_dict(), pairs)
