"""Choosing among duplicated genes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import GENES, by_pair, pair_set, read_tsv

import coexpr_dask as cx

CCS = pd.DataFrame(
    [
        ("a", "A", 0.5, 0.01),
        *[("b", "B1", 0.2, 0.3), ("b", "B2", 0.6, 0.02)],
        *[("c1", "C", 0.7, 0.01), ("c2", "C", 0.1, 0.6)],
        *[("d1", "D1", 0.9, 0.001), ("d1", "D2", 0.3, 0.2), ("d2", "D1", 0.8, 0.3), ("d2", "D2", 0.4, 0.4)],
    ],
    columns=[*GENES, "CCS", "pvalue"],
)


def test_strict_is_the_default():
    assert pair_set(cx.handle_multicopy_orthologs(CCS[GENES])) == {("a", "A")}
    assert pair_set(cx.handle_multicopy_orthologs(CCS[GENES], "all_pairs")) == pair_set(CCS)


@pytest.mark.parametrize("labels", [{}, {"type": ["1:1", "N:1", "N:1", "1:N", "1:N", *["N:M"] * 4]}])
def test_max_and_mean_whichever_way_the_labels_point(labels):
    best = cx.handle_multicopy_orthologs(CCS[GENES].assign(**labels), "max", CCS)
    assert best["gene_sp2"].tolist() == ["A", "B2", "C", "D1"]
    assert best["n_candidates"].tolist() == [1, 2, 2, 4]
    assert_allclose(best["pvalue"], [0.01, 0.04, 0.02, 0.004])
    mean = cx.handle_multicopy_orthologs(CCS[GENES].assign(**labels), "mean", CCS)
    assert mean["gene_sp1"].tolist() == ["a", "b", "c1;c2", "d1", "d2"]
    assert mean["gene_sp2"].tolist() == ["A", "B1;B2", "C", "D1;D2", "D1;D2"]
    assert_allclose(mean["CCS"], [0.5, 0.4, 0.4, 0.6, 0.6])
    assert_allclose(mean["pvalue"], [0.01, 0.04, 0.02, 0.004, 1])


@pytest.mark.parametrize(
    ("strategy", "needs"), [("max", "ccs_values"), ("best_hit", "similarity_sp1"), ("top", "one of")]
)
def test_a_strategy_says_what_it_needs(strategy, needs):
    with pytest.raises(cx.InputError, match=needs):
        cx.handle_multicopy_orthologs(CCS[GENES], strategy)


def choose(how, orthologs, networks):
    """Reduce the table through the Python workflow, and return it scored."""
    if how == "collapse":
        return cx.calculate_ccs(*networks, cx.collapse_orthologs(orthologs, *networks, "both", 3))
    if how in ("max", "mean"):
        return cx.handle_multicopy_orthologs(orthologs, how, cx.calculate_ccs(*networks, orthologs))
    return cx.calculate_ccs(*networks, cx.handle_multicopy_orthologs(orthologs, how, None, *networks))


@pytest.mark.parametrize("how", ["best_hit", "max", "collapse"])
def test_the_planted_copy_is_chosen_and_compare_agrees(planted, planted_run, how):
    networks = planted_run.similarities.values()
    chosen = choose(how, planted.orthologs, networks)
    duplicates = planted_run.conservation.merge(planted.truth).query("type != '1:1' and conserved")
    assert len(pair_set(duplicates) & pair_set(chosen)) > 0.97 * len(duplicates)
    assert chosen["gene_sp1"].is_unique
    assert chosen["gene_sp2"].is_unique
    assert (chosen["n_ref"] == (len(chosen) if how == "collapse" else 750)).all()
    settings = {"collapse": "both", "max_copy_number": 3} if how == "collapse" else {"multicopy": how}
    whole = cx.compare(*networks, planted.orthologs, **settings)
    columns = ["type", "n_candidates", "CCS", "pvalue"]
    pd.testing.assert_frame_equal(by_pair(whole.conservation)[columns], by_pair(chosen)[columns])
    assert len(whole.conservation) + len(whole.skipped) == len(planted.orthologs)


def test_best_hit_goes_on_to_the_second_pair_of_a_group(planted, planted_run):
    sp1, sp2 = planted_run.similarities.values()
    chosen = cx.handle_multicopy_orthologs(planted.orthologs, "best_hit", similarity_sp1=sp1, similarity_sp2=sp2)
    assert chosen["type"].value_counts().to_dict() == {"1:1": 750, "1:N": 300, "N:1": 240, "N:M": 180}


@pytest.mark.parametrize("how", ["all_pairs", "best_hit", "max", "mean", "collapse"])
def test_choosing_among_shuffled_duplicates_buys_no_significance(planted, planted_run, how):
    orthologs = cx.read_orthologs(planted.orthologs)
    multi = orthologs["type"] != "1:1"
    genes = orthologs["gene_sp2"][multi].unique()
    shuffle = dict(zip(genes, np.random.default_rng(1).permutation(genes), strict=True))
    orthologs.loc[multi, "gene_sp2"] = orthologs["gene_sp2"][multi].map(shuffle)
    chosen = choose(how, orthologs, planted_run.similarities.values())
    pvalues = chosen["pvalue"][chosen["copies_sp1"] * chosen["copies_sp2"] > 1]
    assert len(pvalues) > 500
    assert (pvalues < 0.05).mean() < 0.065


@pytest.mark.parametrize(
    ("species", "most", "expected"),
    [
        ("sp2", 2, {"1:N": 240}),
        ("sp2", None, {"1:N": 300}),
        ("sp1", 2, {"N:1": 240}),
        ("both", 2, {"1:N": 240, "N:1": 240, "N:M": 90}),
    ],
)
def test_collapse_takes_only_the_groups_asked_for(planted, planted_run, species, most, expected):
    table = cx.collapse_orthologs(planted.orthologs, *planted_run.similarities.values(), species, most)
    assert set(table["type"]) == {"1:1"}
    assert table["original_type"].value_counts().to_dict() == expected
    collapsed = table.dropna(subset="original_type").merge(planted_run.conservation[[*GENES, "CCS"]])
    assert_allclose(collapsed["homeolog_score"], collapsed["CCS"])


@pytest.mark.parametrize("flags", [["--multicopy", "mean"], ["--multicopy", "strict"], ["--collapse", "sp2"]])
@pytest.mark.slow
def test_strategies_on_the_command_line(small_files, cli, flags):
    cli("compare", *small_files, "--out", "out", *flags)
    assert (
        len(read_tsv("out/conservation.tsv")) == {"mean": 75 + 24 + 24 + 6 + 18, "strict": 75, "sp2": 75 + 24}[flags[1]]
    )
