"""The verdict, changes of role and weak expression: quiet where nothing is there, and right where something is."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calibration import null_data
from calibration.compare import compare_rows, with_flag
from numpy.testing import assert_allclose

import coexpr_dask as cx
from coexpr_dask.conservation import roles

INPUTS = Path(__file__).parents[1] / "data/inputs"


@pytest.mark.parametrize("background", [True, False])
@pytest.mark.slow
def test_species_that_share_only_levels_and_uneven_depth_are_not_conserved(background):
    pairs = [compare_rows(*null_data.depth_only_species(seed), genome_background=background) for seed in range(3)]
    assert all("no sign of conservation" in pair.verdict for pair in pairs)
    if background:
        assert np.mean([with_flag(pair)["changed"].mean() for pair in pairs]) < 0.01


def test_decoys_take_the_place_of_genes_of_like_level():
    # Weak genes follow one factor and strong genes another, in both species. Nothing else is shared.
    rng = np.random.default_rng(0)
    level = np.linspace(3, 12, 900)[:, None]
    tables = [level + np.repeat(rng.normal(size=(9, 40)), 100, axis=0) + rng.normal(size=(900, 40)) for _ in range(2)]
    tables = [table - table.mean(axis=1, keepdims=True) + level for table in tables]
    pair = compare_rows(*tables)
    assert pair.evidence.share_passing > 0.25
    assert pair.evidence.chance_level > 0.2


def test_the_share_conserved_is_the_planted_one(planted, planted_run):
    evidence = planted_run.pairs[0].evidence
    assert evidence.share_conserved == pytest.approx(planted.truth["conserved"].mean(), abs=0.06)
    assert evidence.chance_level == pytest.approx(0.05, abs=0.01)
    assert f"median CCS is {planted_run.conservation['CCS'].median():.2f}" in planted_run.pairs[0].verdict


def test_weak_and_strong_conservation_read_differently():
    weak, strong = (cx.simulate_species(800, n, diverged=0, duplicate_pairs=0, one_to_one=1) for n in (8, 200))
    assert "conserved, weakly" in repr(cx.compare(*weak.expression, weak.orthologs))
    assert "conserved, strongly" in repr(cx.compare(*strong.expression, strong.orthologs))


def test_a_small_network_is_conserved_and_the_floor_is_not_blamed(cli):
    cli("compare", INPUTS / "sp1.tsv", INPUTS / "sp2.tsv", "--orthologs", INPUTS / "orthologs.tsv", "--out", "out")
    (said,) = json.loads(Path("out/run.json").read_text())["verdicts"]
    assert "is conserved" in said
    assert "cannot fall below" not in said


def test_few_genes_cannot_tell():
    assert "too few genes to tell" in compare_rows(*null_data.gaussian(0, 30, 30, genes=60)).verdict


@pytest.mark.parametrize("strategy", ["best_hit", "max", "mean"])
def test_choosing_among_copies_does_not_buy_a_verdict(strategy):
    planted = cx.simulate_species(1000, 30, diverged=1, one_to_one=0.1, duplicate_pairs=0.9)
    assert "no sign" in repr(cx.compare(*planted.expression, planted.orthologs, multicopy=strategy))


@pytest.mark.parametrize("options", [{"collapse": "both"}, {"handle_self_diagonal": "none"}, {"multicopy": "max"}])
@pytest.mark.slow
def test_no_option_makes_noise_conserved_nor_does_its_table_when_used_again(options):
    planted = cx.simulate_species(1200, 40, one_to_one=0.15, duplicate_pairs=0.8)
    rng = np.random.default_rng(0)
    noise = [table * 0 + rng.normal(8, 1, table.shape) for table in planted.expression]
    result = cx.compare(*noise, planted.orthologs, **options)
    assert not result.pairs[0].evidence.conserved
    if "collapse" not in options:
        assert not cx.compare(*noise, result.conservation, genome_background=False).pairs[0].evidence.conserved


def test_a_role_changes_only_where_another_gene_took_it():
    planted = cx.simulate_species(1500, 250, one_to_one=0.5, seed=2, duplicate_pairs=0.2)
    pair = cx.compare(*planted.expression, planted.orthologs).pairs[0]
    assert pair.role_changes.merge(planted.truth.query("conserved")[["gene_sp1", "gene_sp2"]]).empty
    assert with_flag(pair).merge(planted.truth).dropna(subset="successor")["changed"].mean() > 0.7


def test_the_error_of_the_margin_is_that_of_fresh_samples():
    rng = np.random.default_rng(0)
    loadings, margins, variances = rng.normal(size=(300, 6)), [], []
    for _ in range(150):
        units = [loadings @ rng.normal(size=(6, 120)) + 4 * rng.normal(size=(300, 120)) for _ in range(2)]
        units = [(one.T - one.mean(axis=1)).T / one.std(axis=1, keepdims=True) for one in units]
        (within, across), (_, other) = roles._reference_products(units, [np.arange(10, 300)] * 2)
        margin, variance = roles._margins(units[0][:1], units[1][1:2], units[1][2:3], within, across, other)
        margins.append(margin[0])
        variances.append(variance[0])
    fits = np.corrcoef([units[0][10:] @ units[0][0], units[1][10:] @ units[1][1], units[1][10:] @ units[1][2]])[0]
    assert margins[-1] == pytest.approx(fits[1] - fits[2])
    assert np.sqrt(np.mean(variances)) == pytest.approx(np.std(margins), rel=0.25)


def test_weak_pairs_are_marked_and_kept_off_the_list_of_the_least_conserved(small):
    first, second = (table.clip(lower=0) for table in small.expression)
    weak, one_tissue = np.split(small.orthologs["gene_sp1"].drop_duplicates().to_numpy()[:20], 2)
    rng = np.random.default_rng(0)
    first.loc[weak] = rng.random((10, 30)).round(3) * (rng.random((10, 30)) < 0.4)
    first.loc[one_tissue] = np.outer(rng.uniform(5, 6, 10), np.arange(30) < 4) * rng.uniform(0.9, 1, (10, 30))
    result = cx.compare(first, second, small.orthologs, out="out")
    table = result.conservation
    assert_allclose(table["expression_sp1"], first.mean(axis=1)[table["gene_sp1"]], atol=1e-4)
    assert set(table["gene_sp1"][table["weakly_expressed"]]) == set(weak)
    page, best = Path("out/report.html").read_text(), table.groupby("gene_sp1")["pvalue"].min()
    assert [f"<td>{gene}</td>" in page for gene in weak] == (best[weak] < 0.05).tolist()
    assert all(f"<td>{gene}</td>" in page for gene in one_tissue)
    stored = cx.compare("out/sp1.zarr", "out/sp2.zarr", small.orthologs)
    assert stored.pairs[0].evidence == result.pairs[0].evidence
    pd.testing.assert_frame_equal(stored.conservation, table)
    assert stored.role_changes is None


def test_centred_values_have_no_weak_genes(small):
    centred = [table.sub(table.mean(axis=1), axis=0) for table in small.expression]
    assert not cx.compare(*centred, small.orthologs).conservation["weakly_expressed"].any()
