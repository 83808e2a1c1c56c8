"""Modules on planted truth, awkward data, reuse and resuming."""

import json
import signal
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, is_valid_linkage, leaves_list, linkage
from scipy.spatial.distance import squareform
from support import read_tsv, run_until, snapshot

import coexpr_dask as cx
from coexpr_dask.blocks.matrix import TiledMatrix
from coexpr_dask.modules.linkage import average_linkage, leaf_order
from coexpr_dask.report.module_colors import module_rgb

EXPRESSION, TRUTH = cx.simulate_modules(600, 60, n_modules=4)


def recovered(found):
    """Return the share of strongly loaded genes that lie in their planted module's reciprocal match."""
    matches = cx.match_modules(TRUTH["module"], found.labels).query("reciprocal").set_index("module")["match"]
    core = TRUTH.query("loading > 0.7")
    return (core["module"].map(matches) == found.labels.reindex(core.index)).mean()


@given(st.integers(2, 60), st.integers(2, 100), st.integers(0, 99))
def test_linkage_is_scipys_however_few_rows_are_held(n, most_rows, seed):
    distances = np.random.default_rng(seed).random(n * (n - 1) // 2)
    tree = average_linkage((1 - squareform(distances)).__getitem__, n, most_rows)
    assert_allclose(tree, linkage(distances, "average"), atol=1e-12)
    assert leaf_order(tree) == leaves_list(tree).tolist()


@given(st.integers(2, 40), st.integers(1, 3), st.integers(0, 99))
def test_linkage_with_ties_is_an_average_linkage(n, levels, seed):
    distances = np.random.default_rng(seed).integers(levels, size=n * (n - 1) // 2) / 10
    tree = average_linkage((1 - squareform(distances)).__getitem__, n)
    assert is_valid_linkage(tree)
    assert cophenet(tree).sum() == pytest.approx(distances.sum())


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(("cor_method", "power"), [("pearson", 2.5), ("spearman", 7), ("bicor", 1)])
def test_the_tom_matches_its_definition(cor_method, power, gaps):
    table = EXPRESSION[:70].mask(np.random.default_rng(0).random((70, 60)) < gaps)
    r = oracles.measure(table.to_numpy(), cor_method)[0]
    a = np.sign(r) * np.abs(r) ** power * (1 - np.eye(70))
    k = np.abs(a).sum(axis=1)
    expected = np.abs(a @ a + a) / (np.minimum.outer(k, k) + 1 - np.abs(a))
    np.fill_diagonal(expected, 1)
    tom = cx.calculate_tom(table, power, network_type="unsigned", cor_method=cor_method, block_size=4).to_pandas()
    assert_allclose(tom, expected, atol=1e-6)
    assert_array_equal(tom, tom.T)


def test_core_genes_are_more_stable_than_noise():
    found = cx.find_modules(EXPRESSION, power=8, resamples=6, min_kme=0.5)
    genes = found.genes.set_index("gene")
    assert recovered(found) > 0.98
    assert genes["stability"][TRUTH["loading"] > 0.7].mean() > 0.95
    assert genes["stability"][TRUTH["module"] == 0].mean() < 0.2
    assert genes["kME"].min() >= 0.5
    assert_array_equal(genes["individual_module"], cx.find_modules(EXPRESSION, power=8).labels)
    assert found.matches["reciprocal"].all()
    assert (found.matches["eigengene_r"] > 0.95).all()
    assert (TRUTH["loading"][found.hubs["gene"]] > 0.7).all()


def test_precision_recall_and_reciprocity_by_hand():
    first = pd.Series([1] * 10 + [2] * 4 + [3] * 2 + [0] * 14)
    second = pd.Series([5] * 7 + [6] + [0] * 2 + [5] + [0] * 3 + [0] * 2 + [6] * 3 + [0] * 11)
    matches = cx.match_modules(first, second)
    assert matches["match"].tolist() == [5, 5, 0]
    assert matches["reciprocal"].tolist() == [True, False, False]
    assert_allclose(matches["precision"], [7 / 8, 1, np.nan])
    assert_allclose(matches["recall"], [7 / 9, 1 / 4, 0])


@pytest.fixture
def batched():
    """Counts with known depths, in which 100 noise genes follow the batch."""
    rng = np.random.default_rng(1)
    sheet = pd.DataFrame({"sample": EXPRESSION.columns, "batch": ["a", "b"] * 30, "group": ["x"] * 20 + ["y"] * 40})
    logs = EXPRESSION.copy()
    affected = TRUTH.query("module == 0").index[:100]
    logs.loc[affected] += 3 * (sheet["batch"] == "b").to_numpy()
    depths = rng.uniform(0.3, 3, 60)
    return pd.DataFrame(rng.poisson(2**logs * depths), logs.index, logs.columns), logs, sheet, affected, depths


@pytest.mark.parametrize("counts", [True, False])
def test_a_batch_effects_module_is_gone_after_correction(batched, counts):
    pytest.importorskip("inmoose", reason="the combat extra needs a compiler")
    *tables, sheet, affected, _ = batched
    settings = {"power": 10, "sample_sheet": sheet, "size_factors": counts, "min_kme": 0.5}
    assert (cx.find_modules(tables[not counts], **settings).labels[affected] > 0).mean() > 0.9
    corrected = cx.find_modules(tables[not counts], batch="batch", **settings)
    assert (corrected.labels[affected] > 0).mean() < 0.1
    assert recovered(corrected) > 0.9


def test_size_factors_recover_the_depths():
    rng = np.random.default_rng(2)
    depths = rng.uniform(0.3, 3, 12)
    means = rng.lognormal(5, 1, (2000, 1)) * depths
    means[:20, :6] *= 200  # a few genes that would distort CPM
    counts = pd.DataFrame(rng.poisson(means)).rename(index="g{}".format, columns="s{}".format)
    factors = cx.size_factors(counts)
    assert_allclose(factors, depths / np.exp(np.log(depths).mean()), rtol=0.02)
    assert_allclose(cx.prepare_expression(counts, size_factors=True), np.log2(counts / factors + 1))


def test_outliers_and_balanced_draws(batched):
    _, logs, sheet, *_ = batched
    logs["s007"] += np.random.default_rng(0).normal(0, 8, len(logs))
    assert logs.columns.difference(cx.prepare_expression(logs, outlier_sd=4).columns).tolist() == ["s007"]
    drawn = cx.balanced_samples(sheet, "group", seed=3)
    assert drawn["group"].value_counts().tolist() == [20, 20]
    assert (
        cx.prepare_expression(logs, sample_sheet=sheet, balance="group", seed=3).columns.tolist()
        == drawn["sample"].tolist()
    )
    with pytest.raises(cx.InputError, match="x has 20"):
        cx.balanced_samples(sheet, "group", 21)


def test_constant_genes_and_missing_values():
    table = EXPRESSION.mask(np.random.default_rng(0).random(EXPRESSION.shape) < 0.05)
    table.loc["flat"], table["empty"] = 3.0, np.nan
    found = cx.find_modules(table, power=8, resamples=2)
    assert recovered(found) > 0.95
    assert found.genes.iloc[-1][["gene", "module", "color"]].tolist() == ["flat", 0, "grey"]
    assert found.skipped["name"].tolist() == ["flat", "empty"]


@pytest.mark.parametrize("flags", [[], ["--resamples", 2]])
def test_data_with_no_modules(cli, flags):
    noise = EXPRESSION[TRUTH["module"] == 0]
    noise.to_csv("noise.csv")
    pd.DataFrame({"age": range(60)}, noise.columns).to_csv("traits.csv")
    Path("sets.gmt").write_text("\t".join(["set", "", *noise.index[:9]]))
    log = cli("modules", "noise.csv", "--out", "out", "--traits", "traits.csv", "--gmt", "sets.gmt", *flags).stderr
    assert "No modules were found" in log
    assert not read_tsv("out/modules.tsv")["module"].any()


def test_the_fallback_power_is_announced(caplog):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)[:, None] + np.linspace(0, 2 * np.pi, 25, endpoint=False)
    ring = pd.DataFrame(np.cos(angles) + np.random.default_rng(0).normal(0, 0.01, angles.shape)).rename(index=str)
    found = cx.find_modules(ring, out="out")
    assert found.power == 16
    assert "No power up to 30 reaches" in caplog.text
    assert "No power up to 30 reaches" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (EXPRESSION.iloc[:, :3], {}, "too few samples"),
        (EXPRESSION.iloc[:3], {}, "4 of each"),
        (EXPRESSION.iloc[:, :5], {"resamples": 10}, "5 samples give 10 of 3"),
        (EXPRESSION, {"traits": pd.DataFrame({"sample": ["a", "b"], "age": [1, 2]})}, "names no sample"),
        (EXPRESSION, {"traits": pd.DataFrame({"mass": ["1,250", "980"] * 30}, EXPRESSION.columns)}, "holds 1,250"),
        (EXPRESSION, {"gene_sets": {"set": ["TP53"]}}, "TP53"),
        (EXPRESSION, {"size_factors": True}, "need counts"),
        (EXPRESSION, {"batch": "run"}, "--sample-sheet"),
        (EXPRESSION, {"power": 0}, "power"),
    ],
)
def test_bad_input_is_refused_before_the_work(table, settings, message):
    with pytest.raises(cx.InputError, match=message):
        cx.find_modules(table, "out", **settings)
    assert not Path("out").exists()


def test_the_command_with_everything(cli):
    EXPRESSION.to_csv("expr.csv")
    first = EXPRESSION[TRUTH["module"] == 1].mean()
    traits = pd.DataFrame({"size": first, "stage": pd.qcut(first, 3, ["None", "b", "c"]), "lab": "one"})
    traits[::-1].to_csv("traits.csv", sep=";", decimal=",")
    Path("sets.gmt").write_text(
        "".join("\t".join([f"set$_{n}", "", *part.index]) + "\n" for n, part in TRUTH.groupby("module"))
    )
    kept = TRUTH["module"] == 2
    scores = pd.DataFrame({"gene_sp1": "other", "gene_sp2": TRUTH.index, "CCS": kept * 0.5, "significant": kept})
    scores.to_csv("conservation.tsv", sep="\t", index=False)
    extras = "--traits", "traits.csv", "--gmt", "sets.gmt", "--conservation", "conservation.tsv"
    cli("modules", "expr.csv", "--out", "out", "--resamples", 3, "--min-kme", 0.5, *extras)
    genes = read_tsv("out/modules.tsv")
    assert genes.columns[:5].tolist() == ["gene", "module", "color", "kME", "stability"]
    ours = cx.match_modules(TRUTH["module"], genes.set_index("gene")["module"]).set_index("module")["match"]
    tests = read_tsv("out/module_traits.tsv").set_index(["module", "trait"]).loc[ours[1]]
    assert tests["test"].to_dict() == {"size": "cor", "stage": "anova"}
    assert (tests["pvalue"] < 1e-11).all()
    assert (tests["permutation_p"] == 1e-4).all()
    assert read_tsv("out/summary.tsv", index_col=0)["baseline"][ours].tolist() == [False, True, True, True]
    assert read_tsv("out/enrichment.tsv").groupby("module")["term"].first()[ours].tolist() == [
        f"set$_{n}" for n in ours.index
    ]
    assert read_tsv("out/module_conservation.tsv", index_col=0)["pct_significant"].idxmax() == ours[2]
    assert Path("out/report.html").read_text().count("data:image/svg") == 10
    assert cli("neighbors", "out/tom.zarr", "G000001").stdout.count("\n") == 21


def test_changing_the_cut_or_the_merge_reuses_the_tom(cli):
    EXPRESSION.to_csv("expr.csv")
    command = "modules", "expr.csv", "--out", "out", "--power", 8, "--no-report"
    for mode in ([], ["--resamples", 2, "--no-bootstrap"]):
        cli(*command, *mode, "--overwrite")
        before = snapshot("out/tom.zarr")
        assert "--overwrite" in cli(*command, *mode, "--deep-split", 4, status=2).stderr
        cli(*command, *mode, "--deep-split", 4, "--merge-cut-height", 0.1, "--overwrite")
        assert snapshot("out/tom.zarr") == before
        assert list(json.loads(Path("out/run.json").read_text())["timings"]) == ["check chunks", "tree", "total"]


@pytest.mark.parametrize(("place", "calls"), [("/c/3/3", 3), ("tom.zarr/similarity/c", 15)])
@pytest.mark.posix
@pytest.mark.slow
def test_a_consensus_resumes_after_a_kill(cli, place, calls):
    EXPRESSION.to_csv("expr.csv")
    command = "modules", "expr.csv", "--power", 8, "--resamples", 3, "--block-size", 150, "--no-report", "--out"
    assert run_until(signal.SIGKILL, place, calls, *command, "out").returncode == -signal.SIGKILL
    log = cli(*command, "out").stderr
    assert "tom 1/3" not in log
    assert "tom 3/3" in log
    cli(*command, "clean")
    assert Path("out/modules.tsv").read_text() == Path("clean/modules.tsv").read_text()
    assert_array_equal(*(cx.open_similarity(f"{out}/tom.zarr").to_xarray() for out in ("out", "clean")))


@pytest.mark.parametrize(("quantile", "keep_toms"), [(0, False), (0.5, False), (0, True)])
@pytest.mark.slow
def test_never_more_than_two_toms_are_on_disk_unless_they_are_kept(monkeypatch, quantile, keep_toms):
    if keep_toms:
        monkeypatch.setattr("coexpr_dask.modules.side_toms.free_bytes", lambda path: 3 * 4 * 600**2)
    write_tile, most = TiledMatrix.write_tile, []

    def watching(matrix, *arguments):
        write_tile(matrix, *arguments)
        most.append(sum(chunk.stat().st_size == 4 * 300**2 + 4 for chunk in Path().rglob("c/0/0")))

    monkeypatch.setattr(TiledMatrix, "write_tile", watching)
    settings = {"consensus_quantile": quantile, "keep_toms": keep_toms, "block_size": 300, "n_cores": 1}
    cx.find_modules(EXPRESSION, "out", power=8, resamples=4, **settings)
    assert max(most) == 2


def test_a_tom_at_a_url_and_a_damaged_one():
    local = cx.find_modules(EXPRESSION, power=8, cache_dir="cache", block_size=250)
    remote = cx.find_modules(EXPRESSION, power=8, cache_dir="memory://toms", block_size=250)
    assert remote.genes.equals(local.genes)
    assert cx.cache_clear("memory://toms", "tom") == 1
    (local.tom.path / "similarity/c/1/2").write_bytes(bytes(4 * 250**2 + 4))
    with pytest.raises(cx.DamagedStoreError, match="c/1/2"):
        cx.find_modules(EXPRESSION, power=8, cache_dir="cache")


def test_every_colour_can_be_drawn_and_figures_say_what_they_need():
    assert all(0 <= channel <= 1 for label in range(900) for channel in module_rgb(label))
    found = cx.find_modules(EXPRESSION, power=8)
    ax = Figure().subplots()
    assert cx.plot_dendrogram(found, ax=ax) is ax
    assert len(ax.collections[0].get_segments()) == 599
    with pytest.raises(cx.InputError, match="traits"):
        cx.plot_module_traits(found)


def test_a_power_that_dissolves_the_network_gives_way(caplog):
    table = cx.simulate_species(1500, 60).expression[0]
    published, found = (cx.find_modules(table, original=original) for original in (True, False))
    assert (published.labels.max(), found.power) == (0, 12)
    assert found.labels.max() > 5
    assert "hardly any connections" in caplog.text
