"""Stored networks by themselves, and comparisons of more than two species."""

import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from support import by_pair, read_tsv, snapshot

import coexpr_dask as cx
from coexpr_dask.blocks.tiles import top_of_rows


def all_edges(network):
    edges = network.to_pandas().stack().rename("similarity").reset_index().query("gene != partner")
    edges = edges.sort_values(["gene", "similarity", "partner"], ascending=[True, False, True])
    return edges.assign(rank=edges.groupby("gene").cumcount() + 1).reset_index(drop=True)


def assert_edges(found, expected):
    found = found.astype({"gene": object, "partner": object})
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_dtype=False, check_exact=True)


@pytest.mark.parametrize("settings", [{}, {"method": "pcc", "cor_method": "spearman"}, {"method": "mi_clr"}])
def test_neighbors_and_edges_match_the_whole_matrix(small, settings):
    table = small.expression[0].iloc[:, :7].sample(frac=1, random_state=0)  # few samples, so many ties
    network = cx.calculate_similarity(table, block_size=64, n_bins=3, **settings)
    edges = all_edges(network)
    threshold = float(edges["similarity"].quantile(0.97, interpolation="lower"))
    strong = edges[edges["similarity"] >= threshold]
    assert_edges(network.neighbors("A000007", 9), edges.query("gene == 'A000007' and rank <= 9"))
    assert_edges(network.edges(top=12), edges.query("rank <= 12"))
    assert_edges(network.edges(top=1000), edges)
    assert_edges(network.edges(top=5, threshold=threshold), strong.query("rank <= 5"))
    once = strong[strong["gene"] < strong["partner"]].drop(columns="rank").sort_values(["gene", "partner"])
    assert_edges(network.edges(threshold=threshold), once)
    assert network.edges(threshold=99).empty
    with pytest.raises(cx.InputError, match="over 100 edges"):
        network.edges(threshold=0, max_edges=100)


@given(st.integers(2, 2500), st.integers(1, 300), st.sampled_from([2, 50, 60_000]), st.integers(0, 99))
def test_the_top_of_long_rows_with_any_amount_of_ties(n, k, levels, seed):
    rng = np.random.default_rng(seed)
    k, row, priority = min(k, n - 1), rng.integers(levels, size=n), rng.permutation(n).astype(np.int32)
    order = np.lexsort((priority, -row))
    own = order[seed % 2]
    assert top_of_rows(row[None].astype(np.uint16), own, priority, k)[0].tolist() == order[order != own][:k].tolist()


def test_an_unknown_gene_is_explained(small):
    table = small.expression[0].copy()
    table.loc["flat"] = 1
    network = cx.calculate_pcc_mr(table)
    with pytest.raises(cx.InputError, match=r"left out .*constant"):
        network.neighbors("flat")
    with pytest.raises(cx.InputError, match=r"like .*A000007"):
        network.neighbors("A000007.1")


def test_edge_files(small, cli):
    odd = '<a href="x">&'
    network = cx.calculate_pcc_mr(small.expression[0].rename(index={"A000000": odd}), store="s.zarr")
    expected = network.edges(top=3).astype({"gene": object, "partner": object})
    for name in ("e.tsv", "e.tsv.gz", "e.parquet", "e.graphml"):
        cli("edges", "s.zarr", "--out", name, "--top", 3)
        cli("edges", "s.zarr", "--out", name, "--top", 3)
        assert "--overwrite" in cli("edges", "s.zarr", "--out", name, "--top", 4, status=2).stderr
    for table in (read_tsv("e.tsv"), read_tsv("e.tsv.gz"), pd.read_parquet("e.parquet")):
        assert_edges(table.astype({"similarity": np.float32}), expected)
    links = [(edge.get("source"), edge.get("target")) for edge in ElementTree.parse("e.graphml").findall(".//{*}edge")]
    assert links == list(zip(expected["gene"], expected["partner"], strict=True))
    printed = read_tsv(io.StringIO(cli("neighbors", "s.zarr", odd, "--top", 3).stdout))
    assert printed["partner"].tolist() == expected["partner"][:3].tolist()
    assert "must end in" in cli("edges", "s.zarr", "--out", "e.xlsx", status=2).stderr


@pytest.fixture(scope="module")
def three():
    return cx.simulate_species(400, 40, n_species=3, seed=4)


@pytest.mark.slow
def test_three_species_from_one_orthogroup_file(three, cli):
    three.orthogroups.to_csv("groups.tsv", sep="\t", index=False)
    for letter, table in zip("ABC", three.expression, strict=True):
        table.to_csv(f"{letter}.csv")
    log = cli("compare", "C.csv", "A.csv", "B.csv", "--orthologs", "groups.tsv", "--out", "out").stderr
    assert len(list(Path("out").glob("*.zarr"))) == 3
    assert re.findall(r"rank rows +(\d+)%", log).count("0") == 1
    matrix, groups = (read_tsv(f"out/{name}.tsv", index_col=0) for name in ("species", "orthogroups"))
    for first, second in ("CA", "CB", "AB"):
        table = read_tsv(f"out/Species_{first}__v__Species_{second}/conservation.tsv")
        alone = cx.compare(f"{first}.csv", f"{second}.csv", "groups.tsv").conservation
        pd.testing.assert_frame_equal(by_pair(table), by_pair(alone), check_dtype=False, atol=1e-5)
        assert matrix[f"Species_{first}"][f"Species_{second}"] == pytest.approx(table["genome_logORS"].median())
        best = table.groupby("orthogroup")["genome_logORS"].max()
        assert np.allclose(groups[f"Species_{first} v Species_{second}"][best.index], best)
    page = Path("out/report.html").read_text()
    assert "<h2>Comparisons</h2>" in page
    assert groups["mean_genome_logORS"].idxmax() in page


def test_orthogroups_are_derived_where_the_table_names_none(three):
    plain = three.orthogroups.iloc[:, 1:].set_axis(["gene_sp1", "gene_sp2", "gene_sp3"], axis=1)
    result = cx.compare(*three.expression, orthologs=plain, genome_background=False)
    assert set(result.orthogroups["orthogroup"]) == set(plain["gene_sp1"].str.split(",").str[0])
    assert (result.orthogroups["n_comparisons"] == 3).all()


def test_a_third_species_reuses_the_first_ones_store_untouched(three):
    three.orthogroups.to_csv("groups.tsv", sep="\t", index=False)
    first = cx.compare(*three.expression[:2], "groups.tsv", out="ab", cache_dir="cache", report=False)
    store = first.similarities["Species_A"].path
    before = snapshot(store)
    cached = cx.compare(*three.expression[::2], "groups.tsv", out="ac", cache_dir="cache", report=False)
    given = cx.compare(store, three.expression[2], "groups.tsv")
    assert cached.similarities["Species_A"].path == store
    assert snapshot(store) == before
    assert len(cx.cache_list("cache")) == 3
    pd.testing.assert_frame_equal(cached.conservation, given.conservation)
