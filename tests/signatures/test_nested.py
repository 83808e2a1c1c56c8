"""The nested aMAPE, and the verdict that rests on it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calibration.signatures import on_unrelated_genes

import coexpr_dask as cx


@pytest.mark.slow
def test_unrelated_genes_are_said_not_to_predict(caplog):
    results, on_fresh = zip(*(on_unrelated_genes(seed, folds=5) for seed in range(2)), strict=True)
    assert np.mean([one.nested.amape for one in results]) == pytest.approx(np.mean(on_fresh), rel=0.15)
    assert all(repr(one).startswith("The related genes do not predict the targets.") for one in results)
    assert "do not predict the targets" in caplog.text


@pytest.mark.slow
def test_the_check_changes_no_table_and_is_recorded():
    inputs = cx.simulate_signatures(24, 18)
    default, original = cx.find_signatures(*inputs, "out"), cx.find_signatures(*inputs, original=True)
    pd.testing.assert_frame_equal(default.steps, original.steps)
    assert (default.nested.predicts, original.nested) == (True, None)
    assert json.loads(Path("out/run.json").read_text())["nested"]["amape"] == default.nested.amape
    assert f"nested aMAPE is {default.nested.amape:.2f}%" in Path("out/report.html").read_text()
    assert cx.find_signatures(*inputs, "out").nested == default.nested


def test_both_errors_follow_their_definitions():
    targets, related, table = cx.simulate_signatures(12, 18)
    table, start = table.sort_index(), np.random.default_rng(0).random(200)
    table.loc[targets[0], table.columns[:2]] = 0
    folds = pd.Series(np.arange(18) % 3 + 1, table.columns)
    truth = table.loc[targets]
    ours, means = truth.copy(), truth.copy()
    for fold in (1, 2, 3):
        masked, held = table.copy(), folds == fold
        masked.loc[targets, held] = np.nan
        fit = cx.masked_nmf(masked, start=start)
        ours.loc[:, held] = (fit.W @ fit.H).loc[targets, held]
        means.loc[:, held] = np.outer(truth.loc[:, ~held].mean(axis=1), np.ones(6))
    expected = [100 * (one / truth[truth > 0] - 1).abs().mean(axis=1).mean() for one in (ours, means)]
    nested = cx.find_signatures(targets, related, table, folds=folds, start=start).nested
    assert [nested.amape, nested.amape_of_means] == pytest.approx(expected)


def test_held_out_targets_neither_choose_genes_nor_enter_the_fit():
    targets, related, table = cx.simulate_signatures(26, 18)
    folds = pd.Series([1] * 5 + [0] * 13, table.columns)
    errors = []
    for factor in (100, 1000):  # so far above the predictions that 100% minus the error is their share of the truth
        inflated = table.copy()
        inflated.loc[targets, folds == 1] *= factor
        errors.append(factor * (100 - cx.find_signatures(targets, related, inflated, folds=folds).nested.amape))
    assert errors[0] == pytest.approx(errors[1], rel=1e-6)
