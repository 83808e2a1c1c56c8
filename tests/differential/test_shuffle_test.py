"""The shuffle test: against a plain computation, on data with nothing in them, and on planted changes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calibration import null_data
from calibration.differential import METHODS, is_planted, tables, with_gaps
from numpy.testing import assert_allclose
from scipy import stats

import coexpr_dask as cx
from coexpr_dask.differential import shuffle_test


@pytest.fixture(scope="module")
def planted():
    return tables(null_data.planted_reversal(0, genes=260))


def run(method, split, **settings):
    return cx.compare_conditions(method, *split, **{"n_cores": 1, "shuffles": 19} | settings)


def keyed(result):
    ends = np.sort(result.pairs[["target", "regulator"]].astype(str).to_numpy(), axis=1)
    return result.pairs.set_axis(pd.MultiIndex.from_arrays(ends.T))


def plain_z(sides, correlate):
    upper = np.triu_indices(len(sides[0]), 1)
    n = [(side.notna().astype(int) @ side.notna().T.astype(int)).to_numpy()[upper] for side in sides]
    first, second = (np.arctanh(correlate(side).to_numpy()[upper]) for side in sides)
    return (first - second) / np.sqrt(1.06 / (n[0] - 3) + 1.06 / (n[1] - 3))


@pytest.mark.parametrize(("gaps", "shuffles", "n2"), [(False, 19, 30), (False, 59, 400), (True, 19, 45)])
def test_the_threshold_equals_that_in_memory(gaps, shuffles, n2, monkeypatch):
    rng, seen = np.random.default_rng(0), []
    first, second = rng.normal(size=(60, 40)), rng.normal(size=(60, n2))
    first[:25] += 1.5 * rng.normal(size=40)
    split = tables(with_gaps([first, second], 0) if gaps else [first, second])
    find = shuffle_test._threshold

    def spy(versions, pairs):
        seen.extend([versions[0].orders.read(), *(version.places for version in versions)])
        return find(versions, pairs)

    monkeypatch.setattr(shuffle_test, "_threshold", spy)
    threshold = run("ztest", split, shuffles=shuffles, block_size=17).run["shuffle_test"]["least_rank_z"]
    pooled = pd.DataFrame(np.nan, range(60), range(40 + n2))
    for gene, order in enumerate(seen[0]):
        pooled.iloc[gene, order[order >= 0]] = np.flatnonzero(order >= 0)
    for side, table in zip((pooled.iloc[:, :40], pooled.iloc[:, 40:]), split, strict=True):
        assert_allclose(side.rank(axis=1), table.rank(axis=1))
    real, *null = (
        np.sort(abs(plain_z([pooled.loc[:, side] for side in (places < 40, places >= 40)], ranks_r)))
        for places in seen[1:]
    )
    grid = np.arange(0, 8, 0.001)
    reach = np.sort([len(z) - np.searchsorted(z, grid) for z in null], axis=0)[-(shuffles + 1) // 20]
    assert len(null) == shuffles
    assert threshold == pytest.approx(grid[reach < 0.1 * (len(real) - np.searchsorted(real, grid))][0], rel=0.01)


def ranks_r(side):
    return side.rank(axis=1).T.corr()


def test_pairs_pass_on_their_mean_over_broken_ties():
    arrays = [np.maximum(np.log2(x / x.sum(axis=0) * 1e6 + 1), 3.5) for x in null_data.planted_reversal(1, genes=260)]
    split = tables([x[:120] for x in arrays])
    result, original = (run("ztest", split, transform="none", original=flag) for flag in (False, True))

    def mean_r(side):
        ranks, n = stats.rankdata(side, axis=1), side.shape[1]
        return pd.DataFrame((ranks @ ranks.T / n - (n + 1) ** 2 / 4) / ((n * n - 1) / 12))

    genes = split[0].index.to_numpy()
    ends = np.sort(np.column_stack([genes[end] for end in np.triu_indices(120, 1)]), axis=1)
    z = pd.Series(plain_z(split, mean_r), pd.MultiIndex.from_arrays(ends.T))[keyed(original).index]
    expected = keyed(original)[z * np.sign(keyed(original)["weight"]) >= result.run["shuffle_test"]["least_rank_z"]]
    assert 100 < len(expected) < original.n_passed
    pd.testing.assert_frame_equal(keyed(result), expected)
    assert result.nodes["weight"].sum() == 2 * len(expected)


@pytest.mark.parametrize("method", ["ztest", "dgca"])
def test_the_cap_is_filled_with_confirmed_pairs(method):
    first, second = np.random.default_rng(0).normal(size=(2, 150, 50))
    first[:20] += 1.5 * first[20]
    first[100:110, 0] = 30  # one outlier makes pairs that outrank the planted ones
    split, settings = (
        tables([first, second]),
        {"cor_method": "pearson", "samples": "*", "transform": "none", "alpha": 0.6},
    )
    whole = run(method, split, **settings)
    capped = run(method, split, max_edges=5, **settings)
    assert not keyed(run(method, split, max_edges=5, original=True, **settings)).index.equals(keyed(capped).index)
    assert capped.n_passed == whole.n_passed >= 5
    pd.testing.assert_frame_equal(capped.pairs.drop(columns="q"), whole.pairs.head(5).drop(columns="q"))
    assert (capped.pairs["q"] >= whole.pairs["q"].head(5) * (1 - 1e-9)).all()
    assert_allclose(capped.pairs["q"], whole.pairs["q"].head(5), rtol=0.02)


@pytest.mark.parametrize("gaps", [False, True])
def test_order_blocks_and_threads_change_nothing(gaps):
    arrays = [np.floor(np.log2(x[:80] + 1)) for x in null_data.planted_reversal(0, genes=260)]
    split = tables(with_gaps(arrays, 0) if gaps else arrays)
    first = run("ztest", split, transform="none")
    second = run("ztest", [table.iloc[::-1, ::-1] for table in split], transform="none", block_size=23, n_cores=2)
    assert first.run["shuffle_test"] == second.run["shuffle_test"]
    assert first.n_passed > 100
    assert set(keyed(first).index) == set(keyed(second).index)


@pytest.mark.parametrize(
    "case", ["bulk_counts", "one_outlier", "unequal_depth", "sparse_cells", "gaussian", "same_modules", "shifted_means"]
)
def test_nothing_passes_where_nothing_differs(case):
    results = [run("magic", tables(getattr(null_data, case)(seed, genes=200))) for seed in range(5)]
    assert sum(result.run["shuffle_test"]["least_rank_z"] is not None for result in results) <= 1
    assert max(result.n_passed for result in results) < 100
    assert min(result.run["shuffle_test"]["n_shuffles"] for result in results) < 19


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_checked(method):
    settings = {"moda": {"power": 1, "min_module_size": 10}, "dgca": {"p_adjust_method": "BH"}}.get(method, {})
    result = run(method, tables(null_data.one_outlier(0, 15, 15, 120)), **settings)
    assert result.n_passed == 0 < result.n_original
    if method == "moda":
        modules = result.tables["module_comparison"]
        assert (modules["specific"].any(), modules["moda_specific"].any()) == (False, True)


def test_planted_changes_are_kept(planted):
    hits = is_planted(null_data.planted_reversal, run("ztest", planted).pairs)
    assert hits.sum() == 400
    assert hits.mean() > 0.85


def test_counts_for_sparcc_are_ranked_as_shares():
    split = tables(null_data.unequal_depth(0, genes=100))
    assert run("discordant", split, cor_method="sparcc", min_pp=0).n_passed == 0


def test_gene_scores_are_calibrated():
    scores = run("dgca", tables(null_data.gaussian(0, 30, 30, 300)), gene_scores=True).tables["gene_scores"]
    assert scores["p_emp"].min() > 0
    assert scores["q"].min() > 0.05
    assert stats.kstest(scores["p_emp"], "uniform").pvalue > 0.01


def test_a_gene_that_changes_with_all_others_has_a_low_q():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 100, 60)) + rng.normal(size=(2, 1, 60))
    second[0] *= -1
    scores = run("dgca", tables([first, second]), gene_scores=True).tables["gene_scores"]
    assert scores["p_emp"].idxmin() == 0


def test_what_was_removed_is_told(planted, cli):
    for name, table in zip("ab", planted, strict=True):
        table.to_csv(f"{name}.tsv", sep="\t")
    output = cli("diff", "ztest", "a.tsv", "b.tsv", "--out", "out").output
    facts, n_original = json.loads(Path("out/run.json").read_text()), run("ztest", planted, original=True).n_passed
    assert facts["shuffle_test"]["n_removed"] == n_original - facts["n_passed"]
    told = f"The shuffle test removed {n_original - facts['n_passed']:,} of the {n_original:,} pairs"
    assert told in output
    assert told in Path("out/report.html").read_text()


def test_a_rule_that_no_pair_meets_is_named(planted):
    strict, relaxed = (run("codc", planted, min_distance=least) for least in (0.99, 0.3))
    assert "No pair meets the rule (distance ≥ 0.99)" in strict.report()
    assert relaxed.n_passed > 0 == len(relaxed.advice)


def test_a_sample_in_both_conditions_is_refused(planted):
    with pytest.raises(cx.InputError, match="a3 = again"):
        run("ztest", [planted[0], planted[1].assign(again=planted[0]["a3"])])
