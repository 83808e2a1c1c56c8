"""The checks against chance: on noise, on planted truth, and against SciPy's tests."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calibration import null_data
from calibration.cells import choices, donor_sheet, fast_links, groups, named, noise_links, takes_the_first
from numpy.testing import assert_allclose
from scipy import stats
from support import read_tsv

import coexpr_dask as cx
from coexpr_dask.cells.chance import least_weight

QUICK = {"representatives": 30, "n_cores": 1}


@pytest.fixture(scope="module")
def tables():
    return named(*null_data.cell_groups(0, cells=240, genes=300, effect=0.7))


def annotated(tables, donors):
    import anndata

    counts = pd.concat(tables, axis=1).T
    obs = pd.DataFrame({"group": np.repeat(["cond1", "cond2"], 240), "donor": donors}, counts.index)
    return anndata.AnnData(counts.to_numpy(), obs, pd.DataFrame(index=counts.columns))


def standardised(tables, result):
    """Return cells x the genes of module 1, their signs and their weights."""
    counts, genes = pd.concat(tables, axis=1), result.modules.genes.query("module == 1")
    shares = (counts / counts.sum()).loc[genes["gene"]].T
    values, signs = shares / shares.std(ddof=0), np.where(genes["kME"] < 0, -1, 1)
    centred = (values - values.groupby(np.repeat([0, 1], 240)).transform("mean")) * signs
    covariance = np.cov(centred.T, ddof=0)
    return values, signs, (covariance.sum(axis=0) - covariance.diagonal()).clip(1e-6)


def first_test(result):
    return result.modules.groups.query("condition == 'cond1' and module == 1").iloc[0]


@pytest.mark.parametrize("case", [{"depth_ratio": 3}, {"donors": 3}])
def test_depth_and_donors_give_no_module(case):
    default, published = choices(groups(1, **case))
    assert (default, len(published)) == ({}, 2)


@pytest.mark.parametrize("base", [None, 2, np.e])
def test_cells_are_compared_by_welchs_t_without_logs(tables, base):
    given = [np.log1p(1e4 * one / one.sum()) / np.log(base) for one in tables] if base else tables
    result = cx.cell_networks(*given, **QUICK)
    values, signs, weights = standardised(tables, result)
    expected = stats.ttest_ind(*np.split(values.to_numpy() @ (signs * weights), 2), equal_var=False)
    assert_allclose(first_test(result)[["t", "t_pvalue"]].astype(float), expected[:2], rtol=1e-3)
    assert takes_the_first(result, result.chosen)


@pytest.mark.parametrize(
    ("first", "second", "test", "used"),
    [
        ("abcd", "efgh", "donors", ("abcd", "efgh")),
        ("abcd", "dcba", "paired donors", ("abcd", "abcd")),
        ("abcd", "abce", "paired donors", ("abc", "abc")),
        ("abc", "cdef", "donors", ("abc", "def")),
    ],
)
def test_donors_are_the_samples(tables, first, second, test, used):
    donors = np.concatenate([np.resize(list(side), 240) for side in (first, second)])
    result = cx.cell_networks(annotated(tables, donors), group="group", donor="donor", **QUICK)
    values, signs, weights = standardised(tables, result)
    scores = 0
    for sign in set(signs):
        own = weights * (signs == sign)
        means = (values @ own).groupby([np.repeat([0, 1], 240), donors]).mean()
        scores += sign * own.sum() * np.log(means + 0.01 * means.mean())
    compare = stats.ttest_ind if test == "donors" else stats.ttest_rel
    expected = compare(*(scores[side][list(names)] for side, names in enumerate(used)))
    assert first_test(result)["test"] == test
    assert_allclose(first_test(result)[["t", "t_pvalue"]].astype(float), expected[:2], rtol=1e-3)


def test_donors_of_two_tables_come_from_a_sheet_and_the_run_says_what_was_removed(tables, cli):
    sheet = donor_sheet(tables, 3)
    sheet[::-1].to_csv("sheet.csv", index=False)
    for number, table in enumerate(tables, 1):
        table.to_csv(f"cond{number}.csv")
    command = "cells", "cond1.csv", "cond2.csv", "--representatives", 30, "--sample-sheet", "sheet.csv", "--out", "out"
    assert "The test between donors removed" in cli(*command, "--donor", "donor").output
    assert "The test between donors removed" in Path("out/report.html").read_text()
    assert len(json.loads(Path("out/run.json").read_text())["check"]["modules_by_correlation"]) == 2
    expected = cx.cell_networks(annotated(tables, sheet["donor"].to_numpy()), group="group", donor="donor", **QUICK)
    assert_allclose(read_tsv("out/module_groups.tsv")["t"], expected.modules.groups["t"], rtol=1e-4)
    sheet.assign(donor=np.resize(["a", "b"], 480)).to_csv("sheet.csv", index=False)
    cli(*command, "--donor", "donor", "--overwrite", "--no-report")
    assert set(read_tsv("out/module_groups.tsv")["test"]) == {"paired donors"}


def test_empty_cells_and_those_without_a_donor_shift_no_label(tables, caplog):
    data = annotated(tables, donor_sheet(tables, 3)["donor"].to_numpy())
    expected = cx.cell_networks(data[8:].copy(), group="group", donor="donor", **QUICK)
    data.X[:4], data.obs.iloc[4:8, 1] = 0, None
    found = cx.cell_networks(data, group="group", donor="donor", **QUICK)
    pd.testing.assert_frame_equal(found.modules.groups, expected.modules.groups)
    assert "4 cells have no donor" in caplog.text


def test_an_unknown_donor_is_none_and_a_cluster_keeps_its_number(tables, caplog):
    data = annotated(tables, donor_sheet(tables, 3)["donor"].to_numpy())
    data.obs = data.obs.assign(group=pd.factorize(data.obs["group"])[0].astype(float)).astype({"donor": object})
    data.obs.iloc[:2, 0], data.obs.iloc[2:8, 1] = np.nan, "unknown"
    found = cx.cell_networks(data, group="group", donor="donor", **QUICK)
    assert set(found.modules.groups["condition"]) == {"0", "1"}
    assert "6 cells have no donor" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"donor": "donor"}, r"cond1 has 1: a \(235 cells\), b \(5 cells\)"),
        ({"donor": "patient"}, "no column 'patient'. The columns are: group, donor"),
        ({"donor": "donor", "original": True}, "Drop --original or --donor"),
    ],
)
def test_donors_that_cannot_be_used_are_refused(tables, options, message):
    with pytest.raises(cx.InputError, match=message):
        cx.cell_networks(annotated(tables, np.repeat(list("abc"), [235, 125, 120])), group="group", **options)


@pytest.mark.parametrize("regulators", [8, 60])
def test_independent_genes_have_no_link(regulators):
    assert noise_links(0, regulators).empty
    assert len(noise_links(0, regulators, original=True)) > 300


@pytest.mark.parametrize("cause", ["depth", "donor"])
@pytest.mark.slow
def test_genes_that_share_only_depth_or_donors_have_no_link(cause):
    rng = np.random.default_rng(0)
    depths = rng.lognormal(0, 1 if cause == "depth" else 0.1, 2000)
    by_donor = rng.lognormal(0, 0.5 * (cause == "donor"), (400, 4))[:, np.arange(2000) % 4]
    rates = rng.lognormal(0, 1, (400, 1)) * by_donor * depths
    rates[:60] *= np.repeat([1, 6], 1000)
    tables = named(*np.hsplit(rng.poisson(rates), 2))
    sheet = pd.DataFrame({"cell": [f"c{n}" for n in range(2000)], "donor": np.resize(list("abcd"), 2000)})
    options = {"regulators": tables[0].index[::10], "modules": {"cond1": 1}, "conditions": ["cond1", "cond2"]}
    result = cx.cell_networks(*tables, sample_sheet=sheet, donor="donor", **options, **QUICK)
    counts = pd.DataFrame(result.run["check"]["counts"]).query("what == 'links'")
    assert counts["found"].min() > 200
    assert result.network.empty


def test_the_least_weight_follows_its_definition():
    rng = np.random.default_rng(0)
    real, shuffled = np.r_[rng.integers(0, 20, 200), rng.integers(15, 60, 90)], rng.integers(0, 20, 400)
    passing = [w for w in real if ((shuffled >= w).sum() + 1) / 2 <= 0.05 * (real >= w).sum()]
    assert least_weight(1.0 * real, 1.0 * shuffled, 2) == min(passing)


def test_the_check_only_removes_links_and_keeps_the_planted():
    cells = cx.simulate_cells(800, 700)
    options = {"group": "group", "regulators": cells.regulators, "n_cores": 1}
    default, original = (cx.cell_networks(cells.to_anndata(), original=one, **options) for one in (False, True))
    assert len(default.network.merge(original.network)) == len(default.network) < len(original.network)
    assert len(default.network.merge(cells.truth)) > 0.9 * len(cells.truth)
    assert "t" not in original.modules.groups


def test_edges_made_by_depth_are_removed():
    (links, false), (_, published_false) = fast_links(0, False), fast_links(0, True)
    assert false <= 0.1 * links
    assert published_false > 100


def test_variable_genes_are_chosen_first():
    cells = cx.simulate_cells(400, 21_000)
    result = cx.cell_networks(cells.to_anndata(), group="group", regulators=cells.regulators, top_genes=600, fast=True)
    used = set(result.modules.genes["gene"])
    assert set(cells.regulators) <= used
    assert cells.truth["target"].isin(used).mean() > 0.9
    assert len(result.chosen) == 2
    assert (result.skipped["reason"] == "not among the most variable").sum() == 21_000 - len(used) >= 20_384
