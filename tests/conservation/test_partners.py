import io
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import open_page, read_tsv

import coexpr_dask as cx
from coexpr_dask.report import gene_search


def top_of(network, gene):
    row = network.to_pandas().loc[gene].drop(gene).sort_index()
    return row.rank(ascending=False, method="first").astype(int)


def test_a_gene_that_was_left_out_is_not_answered_for_by_one_in_another_case(small):
    tables = [one.set_axis([f"g{n}" for n in range(len(one))]).iloc[:200] for one in small.expression]
    for table in tables:
        table.loc["g11"] = 0
    result = cx.compare(*tables, gene_names={f"g{n}": {10: "Dl", 11: "dl"}.get(n, f"s{n}") for n in range(200)})
    assert cx.partners(result, "Dl").attrs["genes"]["sp1"] == "g10"
    with pytest.raises(cx.InputError, match=r"dl \(g11\) was left out"):
        cx.partners(result, "dl")


def test_copies_of_the_gene_itself_are_paralogs(small):
    result = cx.compare(*small.expression, small.orthologs)
    for column, other in (("gene_sp1", "gene_sp2"), ("gene_sp2", "gene_sp1")):
        groups = result.conservation.query("type != 'N:M'").groupby(other)
        copies = next(own for _, own in groups if len(own) > 1)
        table = cx.partners(result, copies["gene_sp1"].iloc[0], top=400)
        paralogs = table.loc[table["status_sp2"] == "paralog", {"gene_sp1": "gene"}.get(column, column)]
        assert set(paralogs) <= set(copies[column]) and len(paralogs) == len(copies) - 1


def test_a_network_that_was_rebuilt_otherwise_is_not_looked_into(small):
    network = cx.calculate_similarity(small.expression[0], store="a.zarr")
    gene = cx.compare(network, small.expression[1], small.orthologs, out="out").conservation["gene_sp1"][0]
    cx.calculate_similarity(small.expression[0], cor_method="spearman", store="a.zarr", overwrite=True)
    with pytest.raises(cx.StoreError, match="no longer at"):
        cx.partners("out", gene)


def test_a_reused_result_does_not_point_into_a_network_in_another_order(small):
    cx.compare(*small.expression, small.orthologs, out="out", cache_dir="cache")
    shutil.rmtree("cache")
    cx.compare(*small.expression, small.orthologs.iloc[100:], cache_dir="cache")
    result = cx.compare(*small.expression, small.orthologs, out="out", cache_dir="cache")
    network = result.similarities["sp1"]
    gene, *best = network.genes[result.top_partners["sp1"][0, :4]]
    assert best == network.neighbors(gene, 3)["partner"].tolist()


def test_partners_against_whole_matrices(clade_run, cli):
    result, out = clade_run
    table = read_tsv(io.StringIO(cli("partners", out, "SYM7", "--top", 10).stdout)).set_index("gene")
    ranks = pd.DataFrame({name: top_of(network, "G000007") for name, network in result.similarities.items()})
    assert sorted(table.index) == sorted(ranks.index[(ranks <= 10).any(axis=1)])
    assert np.array_equal(table.filter(like="rank_"), ranks.loc[table.index])
    words = {(True, True): "kept", (True, False): "lost", (False, True): "gained", (False, False): "neither"}
    assert table["status_F"].tolist() == [words[a <= 10, f <= 10] for a, f in table[["rank_A", "rank_F"]].values]
    assert list(cx.partners(result, "G000007", species=["F", "B"])) == [
        "gene",
        "symbol",
        "rank_F",
        "rank_B",
        "status_B",
    ]
    assert "has no gene 'sym7x'" in cli("partners", out, "sym7x", status=2).stderr


def test_partners_and_counterparts_with_copies_and_without_orthologs(small, small_files, cli):
    cli("compare", *small_files, "--out", "first", "--no-report")
    shutil.move("first", "out")
    scores = read_tsv("out/conservation.tsv")
    pair = scores.query("type == 'N:1'").nlargest(1, "CCS").iloc[0]
    table = cx.partners("out", pair["gene_sp2"], 15)
    assert table.attrs["genes"] == {"sp2": pair["gene_sp2"], "sp1": pair["gene_sp1"]}
    theirs = top_of(cx.open_similarity("out/sp1.zarr"), pair["gene_sp1"])
    matched = table.dropna(subset="gene_sp1")
    assert matched["rank_sp1"].tolist() == theirs[matched["gene_sp1"]].tolist()
    assert set(theirs.nsmallest(15).index) - set(scores["gene_sp1"]) <= set(matched["gene_sp1"])
    closest = cx.counterparts("out", pair["gene_sp2"], 300).set_index("gene")
    assert closest.index[0] == pair["best_match_sp1"]
    assert closest.loc[pair["gene_sp1"], ["CCS", "ortholog"]].tolist() == [pytest.approx(pair["CCS"]), True]
    alone = small.expression[0].index.difference(scores["gene_sp1"])[0]
    assert cx.partners("out", alone)["rank_sp1"].tolist() == list(range(1, 51))
    assert len(cli("counterparts", "out", alone, "--top", 3).stdout.splitlines()) == 4


@pytest.mark.parametrize("choice", [{"multicopy": "mean"}, {"multicopy": "best_hit", "use_only_1to1": False}])
@pytest.mark.slow
def test_a_choice_among_copies_hides_no_ortholog(small, choice):
    whole = cx.compare(*small.expression, small.orthologs, use_only_1to1=choice.get("use_only_1to1", True))
    cx.compare(*small.expression, small.orthologs, out="out", **choice)
    gene = whole.conservation.query("type == '1:N'")["gene_sp1"].iloc[0]
    for listed in (cx.partners, cx.counterparts):
        pd.testing.assert_frame_equal(listed("out", gene), listed(whole, gene))


def test_runs_that_share_networks_keep_their_own_symbols(small):
    gene = small.orthologs["gene_sp1"][0]
    for name in ("first", "second"):
        cx.compare(
            *small.expression, small.orthologs, gene_names={gene: name}, cache_dir="cache", out=name, report=False
        )
    assert [cx.partners(name, name).attrs["genes"]["sp1"] for name in ("first", "second")] == [gene] * 2


def test_the_figure_names_its_axes_and_partners(clade_run):
    result, _ = clade_run
    ax = cx.plot_partners(result, "sym7", ["A", "B"], ax=Figure().subplots())
    assert ax.get_ylabel() == "similarity to sym7 (G000007)\nin B"
    named = {text.get_text() for text in ax.texts}
    assert named <= set(cx.partners(result, "sym7", species=["A", "B"])["symbol"].str[:20])
    assert len(named) > 4


@pytest.mark.slow
def test_the_report_finds_a_middling_gene_and_opens_its_partners(clade_run):
    result, out = clade_run
    groups = result.orthogroups.query("symbol.str.startswith('sym')").sort_values("mean_genome_logORS")
    gene, symbol = groups.iloc[len(groups) // 2][["orthogroup", "symbol"]]
    expected = cx.partners(result, symbol)
    with open_page(out / "report.html") as page:
        assert page.locator(".lead").count() == 1
        page.fill("#genes input", symbol.upper())
        page.locator("#matches button").first.click()
        assert page.inner_text("#gene h3") == f"{symbol} ({gene}) in A"
        scores, partners = (
            one.evaluate("table => [...table.tBodies[0].rows].map(row => [...row.cells].map(cell => cell.textContent))")
            for one in page.locator("#gene table").all()
        )
        own = result.conservation.query("species_1 == 'A' and gene_sp1 == @gene")
        assert [float(row[2]) for row in scores] == pytest.approx(own["CCS"].tolist(), abs=6e-4)
        shown = {row[0]: row[-1].rpartition(" ")[2] for row in partners}
        labels = expected["symbol"] + " (" + expected["gene"] + ")"
        assert shown == dict(zip(labels, expected["status_F"].replace("neither", ""), strict=True))
        page.fill("#genes input", "alert(3)")
        page.press("#genes input", "Enter")
        assert page.inner_text("#gene h3").startswith("</script><img")
        assert page.locator("#genes img, td b").count() == 0
        assert "<b>=1+1</b>" in page.inner_text("body")


@pytest.mark.parametrize(("most", "partners", "comparisons"), [(380_000, True, 15), (170_000, False, 5)])
def test_a_large_run_gives_up_partners_and_then_comparisons(clade_run, monkeypatch, most, partners, comparisons):
    monkeypatch.setattr(gene_search, "MOST_BYTES", most)
    data = gene_search.gene_section(clade_run[0]).genes
    assert (0 < data["top"] < 50, len(data["pairs"])) == (partners, comparisons)
    assert len(str(data)) < 1.1 * most
