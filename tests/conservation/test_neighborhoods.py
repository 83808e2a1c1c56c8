"""Neighbourhood overlap, the AUROC and cliques, against the originals and whole matrices."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA, GENES, by_pair, read_tsv

import coexpr_dask as cx
from coexpr_dask.conservation import cliques, neighbor_sets
from coexpr_dask.conservation.neighbor_kernels import add_rows, new_planes

FOLDER = DATA / "neighborhoods"
*SPECIES, ORTHOLOGS = (next((DATA / "reference").glob(f"{name}.tsv*")) for name in ("sp1", "sp2", "orthologs"))


def networks(method, **more):
    return [cx.calculate_similarity(one, method, transform="none", **more) for one in SPECIES]


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize(("method", "density"), [("pcc_mr", 0.03), ("pcc_mr", 0.1), ("pcc_mr_rising", 0.03)])
def test_the_overlap_is_rcomplexs(method, density, dtype, monkeypatch):
    monkeypatch.setattr(neighbor_sets, "_MOST_WORDS", 2)
    ours = cx.compare_neighborhoods(*networks(method, dtype=dtype, block_size=70), ORTHOLOGS, density)
    expected = by_pair(read_tsv(FOLDER / f"expected_overlap_{method}_{density}.tsv.gz"))
    assert_allclose(by_pair(ours)[expected.columns].astype(float), expected, rtol=1e-6)
    cuts = read_tsv(FOLDER / "expected_thresholds.tsv.gz").query("method == @method and density == @density")
    assert ours.attrs["edges"] == cuts["edges"].tolist()
    assert_allclose(ours.attrs["thresholds"], cuts["threshold"], atol=2e-5)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("method", ["pcc", "pcc_mr"])
def test_the_auroc_is_the_definitions(method, dtype):
    ours = by_pair(cx.compare_neighborhoods(*networks(method, dtype=dtype, block_size=70), ORTHOLOGS))
    expected = by_pair(read_tsv(FOLDER / f"expected_auroc_{method}.tsv.gz"))
    alike = (ours.filter(like="top_") == expected.filter(like="top_")).all(axis=1)
    assert (~alike).sum() <= (dtype == "uint16")
    for name, loose in (("AUROC", 1e-3), ("specificity", 0.02)):
        columns = [name] if dtype == "uint16" else expected.filter(regex=f"^{name}").columns
        assert_allclose(ours[columns][alike], expected[columns][alike], atol=loose if dtype == "uint16" else 1e-6)


@pytest.mark.slow
def test_conserved_neighbors_and_a_cluster(cli, client):
    with client.as_current():
        cli("compare", *SPECIES, "--orthologs", ORTHOLOGS, "--transform", "none", "--neighborhoods", "--out", "out")
    ours = by_pair(read_tsv("out/neighborhoods.tsv"))
    threads = by_pair(cx.compare_neighborhoods("out/sp1.zarr", "out/sp2.zarr", ORTHOLOGS))
    pd.testing.assert_frame_equal(ours, threads, check_dtype=False)
    expected = read_tsv(FOLDER / "expected_neighbours_pcc_mr_0.03.tsv.gz")
    for gene in expected["gene_sp1"].unique()[::5]:
        listed = read_tsv(io.StringIO(cli("partners", "out", gene, "--conserved-neighbors").stdout))
        wanted = expected[expected["gene_sp1"] == gene].iloc[:, 1:]
        assert sorted(listed[["ortholog", *GENES]].to_numpy().tolist()) == sorted(wanted.to_numpy().tolist())


def test_shuffled_pairs_pass_at_the_stated_rate(planted, planted_run):
    pairs = planted.orthologs.assign(gene_sp2=np.random.default_rng(1).permutation(planted.orthologs["gene_sp2"]))
    table = cx.compare_neighborhoods(*planted_run.similarities.values(), planted.orthologs, pairs=pairs)
    assert 0.025 < (table["pvalue"] < 0.05).mean() < 0.065
    assert not table["significant"].any()
    assert table[["AUROC", "specificity"]].mean().tolist() == pytest.approx([0.5, 0.5], abs=0.03)


@settings(deadline=None, max_examples=30, derandomize=True)
@given(st.integers(0, 300), st.integers(1, 20), st.floats(0, 1))
def test_rows_of_bits_are_summed_by_column(count, words, share):
    bits = np.random.default_rng(count).random((count + 1, 64 * words)) < share
    bits[-1] = False
    sums = np.empty((64, words), np.int32)
    add_rows(np.packbits(bits, 1, "little").view(np.uint64), np.arange(count, dtype=np.int32), new_planes(words), sums)
    assert_array_equal(sums.T.ravel(), bits.sum(axis=0))


def test_the_cliques_are_those_of_the_reference():
    expected = read_tsv(FOLDER / "species/expected_cliques.tsv.gz").drop(columns="in_original")
    ours = cx.find_cliques(read_tsv(FOLDER / "species/pairs.tsv.gz")).table.fillna(np.nan)
    order = ["orthogroup", *"ABCDEF"]
    pd.testing.assert_frame_equal(*(one.sort_values(order, ignore_index=True) for one in (ours, expected)), rtol=1e-6)


@pytest.mark.slow
def test_six_species_from_expression():
    files = [FOLDER / f"species/{name}.tsv.gz" for name in [*"ABCDEF", "Orthogroups"]]
    traits = dict(zip("ABCDEF", ["annual"] * 3 + ["perennial"] * 3, strict=True))
    result = cx.compare(*files, transform="none", neighborhoods=True, genome_background=False, species_traits=traits)
    expected = read_tsv(FOLDER / "species/pairs.tsv.gz").set_index(GENES)
    assert_allclose(result.conservation.set_index(GENES)["CCS"][expected.index], expected["CCS"], atol=1e-4)
    assert_allclose(result.neighborhoods.set_index(GENES)["padj_hyper"][expected.index], expected["padj_hyper"], 1e-4)
    assert len(result.tables["cliques"]) == 859
    assert {"complete", "specific", "partial", "none"} <= set(result.clique_classes["class"])


def test_classes_and_a_group_with_too_many_cliques(monkeypatch):
    joined = {"both": ["ABC", "DEF"], "one": ["ABC"], "odd": ["ABD"], "all": ["ABCDEF"], "no": ["AB"]}
    rows = [
        (group, a, b, f"{a}1", f"{b}1", 0.01 if any(a in one and b in one for one in sets) else 1)
        for group, sets in joined.items()
        for a, b in combinations("ABCDE" if group == "one" else "ABCDEF", 2)
    ]
    pairs = pd.DataFrame(rows, columns=["orthogroup", "species_1", "species_2", *GENES, "padj_hyper"])
    classes = cx.find_cliques(pairs, species_traits=dict(zip("ABCDEF", "xxxyyy", strict=True))).classes
    classes = classes.set_index("orthogroup")
    assert classes["class"][list(joined)].tolist() == ["differentiated", "specific", "partial", "complete", "none"]
    assert classes.loc["one"].tolist() == ["specific", "x", "A+B+C", "F", "D+E"]
    monkeypatch.setattr(cliques, "MOST_CLIQUES", 1)
    assert cx.find_cliques(pairs).too_many == ["both"]
