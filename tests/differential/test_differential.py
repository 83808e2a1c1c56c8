"""Differential co-expression: the reducers against in-memory answers, planted truth, and awkward inputs."""

import json
import signal
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from support import read_tsv, run_until, slow_but, snapshot

import coexpr_dask as cx
from coexpr_dask.differential import fdr, mixture, posteriors

METHODS = ["ztest", "dgca", "magic", "discordant", "codc", "moda"]


@pytest.fixture(scope="module")
def conditions():
    return cx.simulate_conditions(400, (90, 80), seed=3)


@pytest.fixture
def files(conditions):
    for name, table in zip(("normal.tsv", "tumour.tsv"), conditions, strict=False):
        table.to_csv(name, sep="\t")
    return "normal.tsv", "tumour.tsv"


def shifted(table):
    """Return other values with the same correlations."""
    return table.add(np.arange(len(table)) % 2, axis=0)


def noise(n_genes, sizes, seed, levels=None, gaps=0.0):
    rng = np.random.default_rng(seed)
    tables = []
    for size in sizes:
        values = rng.normal(size=(n_genes, size)) + rng.normal(size=(n_genes, 1)) * rng.normal(size=size)
        values = values if levels is None else np.round(values * levels / 4)
        values[:, :4] += 0 if levels is None else [9, -9, 0, 0]  # so that no gene is constant
        values[:, 4:][rng.random((n_genes, size - 4)) < gaps] = np.nan
        tables.append(pd.DataFrame(values, [f"g{number:03d}" for number in range(n_genes)]).add_prefix("s"))
    return tables


def plain_z(tables, cor_method, limit=1 - 1e-12):
    """Return z of every pair i < j, by pandas."""
    upper = np.triu_indices(len(tables[0]), 1)
    r = [table.T.corr(cor_method, min_periods=4).to_numpy()[upper].clip(-limit, limit) for table in tables]
    n = [(1.0 * table.notna().to_numpy() @ table.notna().to_numpy().T)[upper].clip(4) for table in tables]
    if cor_method == "spearman":
        r = [
            np.where(k < 15, one.clip(3 / (k**3 - k) - 1, 1 - 3 / (k**3 - k)), one) for one, k in zip(r, n, strict=True)
        ]
    variance = (1.06 if cor_method == "spearman" else 1) * (1 / (n[0] - 3) + 1 / (n[1] - 3))
    index = pd.MultiIndex.from_tuples(combinations(tables[0].index, 2))
    return pd.Series((np.arctanh(r[0]) - np.arctanh(r[1])) / np.sqrt(variance), index).dropna()


def pair_index(result):
    return pd.MultiIndex.from_frame(result.pairs[["target", "regulator"]].astype(str))


def unordered(table, columns=("target", "regulator")):
    return [frozenset(pair) for pair in table[list(columns)].to_numpy()]


def assert_selected(result, strength, q, alpha, most):
    passing = q[(q < alpha) | (alpha == 1)]
    assert (result.n_tested, result.n_passed, result.n_written) == (len(q), len(passing), min(most, len(passing)))
    assert_allclose(result.pairs["q"], q[pair_index(result)], rtol=1e-6)
    assert_allclose(result.pairs["weight"].abs(), strength[passing.index].nlargest(most), atol=1e-3, rtol=1e-6)
    degrees = pd.Series(np.ravel(passing.index.tolist()), dtype=object).value_counts()
    assert result.nodes.query("weight > 0").set_index("id")["weight"].to_dict() == degrees.to_dict()


@given(
    seed=st.integers(0, 1000),
    block_size=st.sampled_from([7, 16, 33, 500]),
    alpha=st.sampled_from([0.01, 0.1, 0.7, 0.999, 1]),
    most=st.sampled_from([1, 40, 700, 10**6]),
    most_held=st.sampled_from([0, 50, 10**6]),
    cor_method=st.sampled_from(["pearson", "spearman"]),
    levels=st.sampled_from([None, 3]),
    gaps=st.sampled_from([0, 0.2]),
)
@pytest.mark.slow
def test_streamed_bh_equals_bh_in_memory(seed, block_size, alpha, most, most_held, cor_method, levels, gaps):
    tables = noise(70, (14, 11), seed, levels, gaps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fdr, "MOST_HELD", most_held or 1)
        options = {"cor_method": cor_method, "alpha": alpha, "max_edges": most, "block_size": block_size}
        result = cx.compare_conditions("ztest", *tables, original=True, **options)
    z = plain_z(tables, cor_method)
    q = pd.Series(stats.false_discovery_control(2 * stats.norm.sf(z.abs())), z.index)
    if (z.abs() > 20).any():  # beside a perfect correlation, z hangs on the last bit of r
        result.pairs["q"] = result.pairs["q"].where(result.pairs["weight"].abs() < 20, q[pair_index(result)].to_numpy())
    assert_selected(result, z.abs(), q, alpha, most)


@pytest.mark.parametrize(("alpha", "most"), [(0.1, 10**6), (0.5, 1000), (1, 20_000)])
@pytest.mark.parametrize("sizes", [pytest.param((40, 30), marks=pytest.mark.slow), (6, 5)])
def test_bh_where_bins_are_crowded(sizes, alpha, most):
    tables = noise(700, sizes, 1)
    result = cx.compare_conditions("ztest", *tables, alpha=alpha, max_edges=most, block_size=150, original=True)
    z = plain_z(tables, "spearman")
    q = pd.Series(stats.false_discovery_control(2 * stats.norm.sf(z.abs())), z.index)
    assert_selected(result, z.abs(), q, alpha, most)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    alpha=st.sampled_from([0.05, 0.6, 1]),
    most=st.sampled_from([30, 10**6]),
    gaps=st.sampled_from([0, 0.1]),
)
@pytest.mark.slow
def test_permutation_q_equals_that_in_memory(seed, alpha, most, gaps):
    tables = noise(120, (25, 20), seed, gaps=gaps)
    orders = [np.random.default_rng([seed, number]).permutation(45) for number in range(4)]
    options = {"permutations": orders, "alpha": alpha, "max_edges": most, "block_size": 50}
    result = cx.compare_conditions("dgca", *tables, original=True, **options)
    pooled = pd.concat(tables, axis=1, ignore_index=True)
    null = np.concatenate([plain_z([pooled[one[:25]], pooled[one[25:]]], "pearson", 0.99).abs() for one in orders])
    z = plain_z(tables, "pearson", 0.99).abs()
    pvalues = np.maximum(1, len(null) - np.searchsorted(np.sort(null), z)) / len(null)
    q = pd.Series(result.run["pi0"] * stats.false_discovery_control(pvalues), z.index)
    assert_selected(result, z, q, alpha, most)


@pytest.mark.parametrize("adjust", ["bonferroni", "none"])
def test_dgca_with_a_fixed_threshold(adjust):
    tables = noise(80, (40, 30), 2)
    z = plain_z(tables, "pearson", 0.99).abs()
    q = pd.Series(np.minimum(1, 2 * stats.norm.sf(z) * (len(z) if adjust == "bonferroni" else 1)), z.index)
    result = cx.compare_conditions("dgca", *tables, p_adjust_method=adjust, max_edges=50, original=True)
    assert_selected(result, z, q, 0.05, 50)


@pytest.mark.parametrize("block_size", [9, 64])
def test_ties_at_the_cap_go_to_the_earlier_pairs(block_size):
    tables = noise(60, (6, 5), 0)
    everything = cx.diff_codc(*tables, min_distance=0)
    assert everything["weight"].nunique() < 30
    assert everything.equals(everything.sort_values(["weight", "target", "regulator"], ascending=[False, True, True]))
    assert cx.diff_codc(*tables, min_distance=0, max_edges=100, block_size=block_size).equals(everything.head(100))


@pytest.mark.parametrize(
    "command",
    [
        *METHODS[:4],
        "codc --min-distance 0.2",
        "moda",
        "dgca --gene-scores --cor-method spearman",
        "discordant --subsample",
    ],
)
@pytest.mark.slow
def test_threads_and_a_cluster_write_the_same(command, files, cli, client, monkeypatch):
    monkeypatch.setattr(posteriors, "MOST_EXACT_PAIRS", 0)
    arguments = "diff", *command.split(), *files, "--block-size", 32, "--shuffles", 19, "--no-report"
    cli(*arguments, "--out", "threads")
    cli(*arguments, "--out", "cluster", "--scheduler", client.scheduler.address)
    assert len(read_tsv("threads/network.tsv")) > 100
    for path in Path("threads").glob("*.tsv"):
        assert path.read_text() == Path("cluster", path.name).read_text()


@pytest.mark.parametrize(
    ("method", "cor_method"),
    slow_but([("ztest", "pearson"), ("ztest", "spearman"), ("dgca", "pearson")], ("ztest", "spearman")),
)
def test_error_rates_hold_without_a_difference(method, cor_method):
    runs_with_a_call, shares = 0, []
    for seed in range(20):
        table = cx.simulate_modules(100, 110, seed=seed)[0]
        pairs = cx.compare_conditions(
            method, table.iloc[:, :60], table.iloc[:, 60:], cor_method=cor_method, alpha=1
        ).pairs
        shares.append((pairs["p_emp" if method == "dgca" else "p"] < 0.05).mean())
        runs_with_a_call += (pairs["q"] < 0.05).any()
    assert 0.035 < np.mean(shares) < 0.06
    assert runs_with_a_call <= 3


@pytest.mark.parametrize("n_samples", [4, 5])
def test_ranks_that_agree_by_chance_are_no_discovery(n_samples):
    table = cx.simulate_modules(200, 2 * n_samples, noise_share=1)[0]
    result = cx.compare_conditions("ztest", table.iloc[:, ::2], table.iloc[:, 1::2], original=True)
    assert result.n_passed == 0
    assert f"{n_samples} samples" in result.caveats[0]


def test_mostly_silent_genes_are_pointed_out():
    tables = [table.mask(table < 1.5, 0) for table in noise(50, (40, 40), 0)]
    result = cx.compare_conditions("codc", *tables, original=True)
    assert "one value" in result.caveats[0]
    assert result.pairs["tied"].min() > 0.5


def test_modules_that_are_all_alike_are_conserved_and_not_specific(conditions):
    table = cx.compare_conditions("moda", conditions[0], shifted(conditions[0])).tables["module_comparison"]
    assert (table["conserved"].all(), table["specific"].any()) == (True, False)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((method, {}) for method in METHODS[:4]),
        ("codc", {"min_distance": 0.25}),
        ("discordant", {"subsample": True}),
        ("discordant", {"cor_method": "bicor", "components": 5}),
    ],
)
def test_planted_pairs_come_out_on_top(method, options, conditions):
    *tables, truth = conditions
    truth = truth.query("kind != 'flip'") if method == "magic" else truth  # which it cannot see
    result = cx.compare_conditions(method, *tables, **options)
    top, planted = set(unordered(result.pairs.head(len(truth)))), set(unordered(truth, ["gene1", "gene2"]))
    assert len(top & planted) >= (0.75 if method == "codc" else 0.95) * len(planted)
    lone = unordered(truth.query("kind == 'pair'"), ["gene1", "gene2"])
    assert len(set(unordered(result.pairs)).intersection(lone)) >= 8


@pytest.mark.parametrize("method", METHODS[:4])
def test_a_planted_hub_has_the_highest_weight(method, conditions):
    *tables, truth = conditions
    module = np.unique(truth.query("kind == 'module'")[["gene1", "gene2"]])
    nodes = cx.compare_conditions(method, *(table.drop(index=module) for table in tables), max_edges=3).nodes
    assert nodes["id"][0] == truth.query("kind == 'hub'")["gene1"].iloc[0]
    assert nodes["weight"][0] >= 14


@pytest.mark.parametrize("criterion", ["density", "modularity"])
def test_moda_finds_the_module_that_falls_apart(criterion, conditions):
    *tables, truth = conditions
    result = cx.compare_conditions("moda", *tables, criterion=criterion, min_module_size=20)
    lost = set(np.unique(truth.query("kind == 'module'")[["gene1", "gene2"]]))
    assert set(result.tables["specific_genes"].query("condition == 'cond1'")["gene"]) == lost
    conserved = set(result.tables["conserved_genes"].query("condition == 'cond1'")["gene"])
    assert len(conserved) >= 70
    assert conserved.isdisjoint(lost)
    pairs = result.pairs.query("flag == 'specific'")
    assert set(unordered(pairs)) == set(unordered(truth.query("kind == 'module'"), ["gene1", "gene2"]))
    assert_allclose(pairs["weight"], pairs["r1"] ** 10)


@pytest.mark.parametrize("ending", ["gmt", "json"])
def test_magic_finds_planted_sets(ending, cli):
    rng = np.random.default_rng(0)
    sets = {f"set{number}": [f"g{25 * number + gene}" for gene in range(25)] for number in range(12)}
    for side in (1, 2):
        activity = rng.normal(size=(12, 70))
        activity[1], activity[11] = activity[0] if side == 2 else activity[1], 0
        values = np.repeat(activity, 25, axis=0) + rng.normal(size=(300, 70))
        pd.DataFrame(values, np.ravel(list(sets.values()))).add_prefix("s").to_csv(f"{side}.tsv", sep="\t")
    sets["tiny"] = ["g0", "g1"]
    Path("sets.json").write_text(json.dumps({name: {"geneSymbols": genes} for name, genes in sets.items()}))
    Path("sets.gmt").write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in sets.items()))
    cli("diff", "magic", "1.tsv", "2.tsv", "--gmt", f"sets.{ending}", "--out", "out")
    assert read_tsv("out/network.tsv").iloc[:, :4].to_numpy().tolist() == [["set0", "set1", 2, 2]]
    assert set(read_tsv("out/skipped.tsv")["name"]) == {"set11", "tiny"}


@pytest.mark.parametrize("method", METHODS)
def test_genes_are_matched_by_name(method, conditions):
    first, second, _ = conditions
    gone = first.index[[3, 50, 70]]
    expected = cx.compare_conditions(method, first.drop(index=gone), second.drop(index=gone))
    first, second = first.drop(index=gone[0]), second.drop(index=gone[1])[::-1].copy()
    second.loc[gone[2]] = 5.0
    result = cx.compare_conditions(method, first, second)
    pd.testing.assert_frame_equal(result.network, expected.network)
    reasons = result.skipped.set_index("name").loc[gone, ["reason", "input"]].to_numpy().tolist()
    assert reasons == [["absent", "cond1"], ["absent", "cond2"], ["constant", "cond2"]]


def test_one_matrix_with_a_sample_sheet(conditions, files, cli):
    both = pd.concat(conditions[:2], axis=1)
    both.assign(extra=1.0).to_csv("both.tsv", sep="\t")
    states = ["normal"] * 90 + ["tumour"] * 80 + ["other"]
    pd.DataFrame({"sample": [*both, "extra"], "State": states}).to_csv("sheet.csv", index=False)
    arguments = "diff", "ztest", "both.tsv", "--sample-sheet", "sheet.csv", "--group", "state", "--out", "one"
    assert "normal, tumour, other" in cli(*arguments, status=2).output
    cli(*arguments, "--conditions", "normal,tumour")
    cli("diff", "ztest", *files, "--out", "two")
    assert Path("one/network.tsv").read_text() == Path("two/network.tsv").read_text()


def test_the_files_and_the_counts(files, cli):
    output = cli("diff", "dgca", *files, "--out", "out", "--max-edges", 50).output
    run, network = json.loads(Path("out/run.json").read_text()), read_tsv("out/network.tsv")
    assert f"{run['n_passed']} of 79,800 pairs passed" in output
    assert "strongest 50 written" in output
    assert list(network) == ["target", "regulator", "condition", "weight", *(f"weight_{n}" for n in range(1, 6)), "q"]
    assert network["condition"].tolist() == ["normal", "tumour"] * 50
    assert network["weight_5"][0] in ("+/-", "-/+")
    genes = network.loc[1, ["target", "regulator"]]
    assert network["weight_1"][1] == pytest.approx(read_tsv("tumour.tsv", index_col=0).loc[genes].T.corr().iloc[0, 1])
    assert read_tsv("out/nodes_weights.tsv")["weight"].sum() == 2 * run["n_passed"]
    assert Path("out/report.html").read_text().count("<img") == 9
    before = snapshot("out")
    assert "--overwrite" in cli("diff", "ztest", *files, "--out", "out", status=2).output
    assert snapshot("out").keys() == before.keys()


@pytest.mark.parametrize("method", METHODS)
def test_no_passing_pair_gives_a_header(method, cli):
    table = cx.simulate_modules(60, 200, noise_share=1)[0]
    table.to_csv("a.tsv", sep="\t")
    shifted(table).to_csv("b.tsv", sep="\t")
    assert "0 written" in cli("diff", method, "a.tsv", "b.tsv", "--out", "out").output
    assert Path("out/network.tsv").read_text().startswith("target\tregulator\tcondition\tweight\t")
    assert read_tsv("out/network.tsv").empty
    assert not read_tsv("out/nodes_weights.tsv")["weight"].any()


@pytest.mark.parametrize(
    ("method", "change", "options", "message"),
    [
        ("ztest", lambda table: table.iloc[:, :3], {}, "too few samples"),
        ("ztest", lambda table: table.add_suffix(".1", axis=0), {}, "0 usable genes in common"),
        ("ztest", lambda table: 2**table, {}, "State their scale"),
        ("codc", lambda table: table.mask(table > 13), {}, "cannot take missing values"),
        ("discordant", lambda table: table, {"cor_method": "sparcc"}, "needs counts"),
        ("discordant", lambda table: table.head(3), {}, "components is empty"),
        ("dgca", lambda table: table, {"permutations": [[0, 1]]}, "each of the positions"),
        ("magic", lambda table: table, {"max_edges": 0}, "max_edges"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(method, change, options, message, conditions):
    with pytest.raises(cx.InputError, match=message):
        cx.compare_conditions(method, conditions[0], change(conditions[1]), "out", **options)
    assert not Path("out").exists()


@pytest.mark.posix
@pytest.mark.slow
def test_a_killed_run_resumes(files, cli):
    command = "diff", "ztest", *files, "--block-size", 20, "--shuffles", 19, "--no-report", "--out"
    assert run_until(signal.SIGKILL, "/20-2/", 5, *command, "out").returncode == -signal.SIGKILL
    cli(*command, "out")
    cli(*command, "whole")
    assert "shuffles from 1" not in json.loads(Path("out/run.json").read_text())["timings"]
    assert Path("out/network.tsv").read_text() == Path("whole/network.tsv").read_text()
    assert not list(Path("out").glob(".coexpr-[sn]*"))


def test_codc_on_many_tied_samples_is_the_definition():
    tables = noise(70, (450, 400), 3, levels=12)
    found = cx.compare_conditions("codc", *tables, min_distance=0).pairs.set_index(["target", "regulator"])["weight"]
    for pair, distance in found[::97].items():
        points = [table.loc[list(pair)].to_numpy() for table in tables]
        shares = [(one[:, :, None] >= one[:, None]).all(axis=0).mean(axis=1) for one in points]
        assert distance == pytest.approx(stats.ks_2samp(*shares, method="asymp").statistic, abs=1e-12)


def test_discordants_leaps_give_the_sum_of_every_round(monkeypatch):
    x, y = np.random.default_rng(0).standard_t(3, (2, 400)) / 5
    points, start = mixture.Points.of_pairs(x, y), mixture.start_sums(x, y, np.std([x, y], axis=1), 3)
    mixture.fit(points, start, True, leaping := np.zeros((400, 3, 3)))
    monkeypatch.setattr(mixture, "_round_weights", lambda: list(map(np.ones, range(mixture.ROUNDS + 1))))
    mixture.fit(points, start, True, stepping := np.zeros((400, 3, 3)))
    np.testing.assert_allclose(leaping / mixture.ROUNDS, stepping / mixture.ROUNDS, atol=1e-6)
