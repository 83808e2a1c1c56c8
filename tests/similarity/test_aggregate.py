from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import rankdata
from support import DATA, read_tsv

import coexpr_dask as cx

SHEET = DATA / "neighborhoods/sp1_samples.tsv"


def standardised(matrix):
    upper = np.triu_indices(n := len(matrix), 1)
    out = np.zeros((n, n))
    out[upper] = rankdata(matrix[upper].round(6)) / (len(upper[0]) + (n + 1) / 2)
    return out + out.T + np.eye(n)


def test_the_aggregate_is_the_gillis_labs(cli):
    table, sheet = read_tsv(next((DATA / "reference").glob("sp1.tsv*")), index_col=0), read_tsv(SHEET)
    table.loc[[f"A000{n}" for n in range(5)], sheet.query("study == 's2'")["sample"]] = 0
    table.to_csv("sp1.csv")
    cli(
        "similarity", "sp1.csv", "--sample-sheet", SHEET, "--aggregate-by", "study", "--transform", "none", "--out", "a"
    )
    expected = read_tsv(DATA / "neighborhoods/expected_aggregate_sp1_rows.tsv.gz", index_col=0)
    assert_allclose(cx.open_similarity("a").to_pandas().loc[expected.index, expected.columns], expected, atol=5e-3)


def test_genes_that_a_study_lacks_and_studies_that_are_too_small(small, client):
    table, sheet = small.expression[0].iloc[:80].copy(), small.sample_sheets[0].copy()
    sheet["study"] = np.repeat(["a", "b", "tiny"], [14, 12, 4])
    table.iloc[:5, :14], table.iloc[5:9, 14:], table.iloc[9, 3:14], table.iloc[9, 14:] = np.nan, 3, np.nan, 2
    with client.as_current():
        network = cx.calculate_similarity(
            table, sample_sheet=sheet, aggregate_by="study", cor_method="pearson", block_size=32
        )
    assert network.left_out == {"usable in no study": [table.index[9]]}
    table, total = table.drop(table.index[9]), 0
    for own in (table.iloc[:, :14], table.iloc[:, 14:26]):
        usable = own[own.std(axis=1) > 0]
        ranks = pd.DataFrame(standardised(np.corrcoef(usable)), usable.index, usable.index)
        total += ranks.reindex(index=table.index, columns=table.index, fill_value=0.5).to_numpy()
    assert_allclose(network.to_pandas().loc[table.index, table.index], standardised(total), atol=5e-3)
    with pytest.raises(cx.InputError, match="two studies of 13"):
        cx.calculate_similarity(table, sample_sheet=sheet, aggregate_by="study", min_study_samples=13)


def test_two_species_are_compared_by_their_aggregates(small):
    result = cx.compare(*small.expression, small.orthologs, sample_sheet=small.sample_sheets, aggregate_by="study")
    assert (result.run["parameters"]["method"], result.run["parameters"]["measure"]) == ("pcc", "spearman")
    assert (
        cx.plan_comparison(*small.expression, small.orthologs, sample_sheet=small.sample_sheets, aggregate_by="study")[
            "seconds"
        ]
        > 0
    )
    assert "each study" in result.report()
    alone = cx.calculate_similarity(small.expression[1], sample_sheet=small.sample_sheets[1], aggregate_by="study")
    assert alone.attrs["key"] == result.similarities["sp2"].attrs["key"]


def test_an_aggregate_is_compared_with_a_plain_network_only_as_mutual_ranks(small):
    first, second = small.expression
    aggregate = partial(cx.calculate_similarity, second, sample_sheet=small.sample_sheets[1], aggregate_by="study")
    with pytest.raises(cx.InputError, match="some hold ranks and some correlations"):
        cx.compare(first, aggregate(), small.orthologs)
    with pytest.raises(cx.InputError, match="some hold ranks and some correlations"):
        cx.calculate_ccs(cx.calculate_similarity(first, "pcc", "spearman"), aggregate(), small.orthologs)
    result = cx.compare(first, aggregate("pcc_mr"), small.orthologs)  # stated by position, so no default replaces it
    assert [one.attrs["method"] for one in result.similarities.values()] == ["pcc_mr", "pcc_mr"]
