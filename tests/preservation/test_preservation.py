"""Module preservation, against WGCNA and NetRep and on data with nothing in them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from support import DATA, open_page, pair_set, read_tsv, slow_but

import coexpr_dask as cx
from coexpr_dask.preservation.kernels import leading_eigenpair
from coexpr_dask.preservation.statistics import STATISTICS

FOLDER = DATA / "preservation"
ACROSS = {"orthologs": FOLDER / "orthologs.tsv.gz"}
CASES = {
    "signed": {},
    "unsigned": {"network_type": "unsigned"},
    "hybrid": {"network_type": "hybrid"},
    "orthologs": ACROSS,
    "strict": ACROSS | {"strict": True},
    "power7": {"power": 7},
    "spearman": {"cor_method": "spearman"},
    "bicor": {"cor_method": "bicor"},
}
NETREP = ["coherence", "avg.contrib", "avg.cor", "avg.weight", "cor.degree", "cor.contrib", "cor.cor"]


def load(name, case=None):
    table = read_tsv(FOLDER / f"{name}.tsv.gz", index_col=0)
    return table if case is None else table[table.index == case].reset_index(drop=True)


def run(case, **more):
    test = FOLDER / ("species2.tsv.gz" if "orthologs" in CASES[case] else "test.tsv.gz")
    keywords = {"modules": FOLDER / "labels.tsv.gz", "transform": "none"} | CASES[case] | more
    return cx.module_preservation(FOLDER / "reference.tsv.gz", test, **keywords)


def wide(result, column):
    return result.statistics.pivot(index="module", columns="statistic", values=column)


@pytest.mark.parametrize("case", CASES)
def test_the_statistics_and_their_null(case):
    null = load("null", case)
    result = run(case, permutations=1000 if len(null) else 2, quality=case != "bicor")
    table, netrep, wgcna = result.preservation, load("netrep_observed", case), load("wgcna_observed", case)
    netrep[["avg.contrib", "cor.contrib"]] = netrep[["avg.contrib", "cor.contrib"]].abs()
    assert table["n_used"].dropna().tolist()[: len(netrep)] == netrep["size"].tolist() or case == "strict"
    tested = table.set_index("module").loc[netrep["module"]].dropna(subset="Zsummary")
    assert len(tested) == (netrep["size"] >= 10).sum()
    expected = netrep.set_index("module").loc[tested.index, NETREP].to_numpy()
    assert_allclose(np.where(np.isnan(expected), np.nan, tested[STATISTICS]), expected, atol=1e-5)
    if len(wgcna):
        wgcna = wgcna.set_index("module").loc[tested.index]
        assert tested["medianRank"].tolist() == wgcna["medianRank"].tolist()
        assert_allclose(
            wide(result, "observed")[wgcna.filter(like=".qual").columns], wgcna.filter(like=".qual"), atol=1e-5
        )
    if len(null):
        both = null.merge(result.statistics, on=["module", "statistic"], suffixes=("", "_ours"))
        assert len(both) == 7 * len(tested)
        assert ((both["Z_ours"] - both["Z"]).abs() <= 0.4 * (2 + both["Z"].abs())).all()
        assert ((both["mean_ours"] - both["mean"]).abs() <= 0.2 * both["sd"]).all()
        assert_allclose(both["p_ours"], both["p"], atol=0.08)
    if "orthologs" in CASES[case]:
        chosen = load("chosen_pairs").reset_index()
        assert pair_set(result.pairs) == pair_set(chosen.query("strict == 1") if case == "strict" else chosen)


@pytest.mark.parametrize("case", slow_but(["signed", "unsigned", "hybrid"], "signed"))
def test_wgcnas_own_permutations_on_a_cluster(case, client):
    with client.as_current():
        result = run(case, given_permutations=load("permutations"), quality=True)
    expected = load("wgcna_fixed", case).set_index("module")
    summaries = ["Zsummary", "Zdensity", "Zconnectivity", "Zsummary.qual"]
    assert_allclose(result.preservation[summaries], expected[summaries], rtol=1e-4, atol=1e-4)
    assert_allclose(wide(result, "Z")[STATISTICS], expected[[f"Z.{one}" for one in STATISTICS]], rtol=1e-4, atol=1e-4)
    assert_allclose(wide(result, "p")[STATISTICS], expected[[f"p.{one}" for one in STATISTICS]], atol=1e-9)


@pytest.mark.parametrize(("case", "labels"), [("signed", "test_labels"), ("orthologs", "species2_labels")])
def test_the_overlap_of_two_labelings(case, labels):
    ours = run(case, test_modules=FOLDER / f"{labels}.tsv.gz", permutations=2).overlap
    expected = load("overlap", "same_ids" if case == "signed" else case).sort_values(
        ["module", "test_module"], ignore_index=True
    )
    pd.testing.assert_frame_equal(ours[expected.columns], expected, rtol=1e-7, atol=1e-8)


def test_order_threads_and_a_cluster_change_nothing(client):
    reference, test, labels = load("reference"), load("test"), load("labels")["module"]
    common = {"permutations": 40, "max_module_size": 60}
    first = cx.module_preservation(reference, test, modules=labels, n_cores=1, **common).preservation
    with client.as_current():
        second = cx.module_preservation(reference[::-1], test[::-1], modules=labels[::-1], **common).preservation
    pd.testing.assert_frame_equal(first, second, rtol=1e-4)
    assert first["n_used"].max() == 60


def test_lost_modules_do_not_pass_through_co_expressed_paralogs():
    rng, ids = np.random.default_rng(0), pd.Series(np.arange(1800).astype(str))
    module, family = np.arange(1800) // 45, np.arange(1800) // 3

    def species(prefix, modules):
        values = (
            rng.normal(size=(40, 30))[modules] + rng.normal(size=(600, 30))[family] + rng.normal(8, 0.4, (1800, 30))
        )
        return pd.DataFrame(values, prefix + ids).add_prefix("s")

    groups = pd.DataFrame({name: (name + ids).groupby(family).agg(", ".join) for name in "ab"}).rename_axis(
        "Orthogroup"
    )
    tables, labels = (
        (species("a", module), species("b", rng.integers(40, size=600)[family])),
        pd.Series(module + 1, "a" + ids),
    )
    for given_labels in (labels, labels.set_axis(rng.permutation(labels.index))):
        table = cx.module_preservation(
            *tables, orthologs=groups.reset_index(), modules=given_labels, permutations=200
        ).preservation
        assert table["Zsummary"].count() > 35
        assert (table["pvalue"] < 0.05).mean() <= 0.05
        assert (table["Zsummary"] > 2).mean() <= 0.05


def test_labels_as_r_writes_them_and_gaps():
    test, labels = load("test"), load("labels")["module"]
    names = labels.map(dict(enumerate(["grey", "turquoise", "blue", *"cdefgh"]))).rename("x")
    names.iloc[:3] = "tiny"
    names.to_csv("colors.csv", index_label="", quoting=1)
    test = test.mask(np.random.default_rng(0).random(test.shape) < 0.03)
    table = cx.module_preservation(load("reference"), test, modules="colors.csv", permutations=200).preservation
    verdicts = table.set_index("module")["verdict"]
    assert verdicts[["turquoise", "d", "tiny"]].tolist() == ["preserved", "no sign of preservation", "not tested"]
    assert "grey" not in verdicts
    for faulty, said in (
        (labels.clip(1, 1), "in one module"),
        (pd.concat([labels, labels + 1]), "several modules"),
        (labels.astype(str).mask(labels.index == "G0001", "#DIV/0!"), "#DIV/0!"),
    ):
        with pytest.raises(cx.InputError, match=said):
            cx.module_preservation(load("reference"), test, modules=faulty)


def test_a_test_set_that_helped_to_find_the_modules_is_refused():
    expression = cx.simulate_modules(300, 60, n_modules=3)[0]
    found = cx.find_modules(expression, power=6, original=True)
    with pytest.raises(cx.InputError, match=r"found partly in samples of .*s030"):
        cx.module_preservation(expression.iloc[:, :30], expression.iloc[:, 30:], modules=found)


def test_a_silenced_module_says_why_it_was_not_tested():
    test, labels = load("test"), load("labels")["module"]
    silenced = labels.index[labels == 1].intersection(test.index)
    test.loc[silenced] = test.min(axis=None)
    result = cx.module_preservation(load("reference"), test, modules=labels, permutations=20)
    reason = result.preservation.set_index("module").at[1, "reason"]
    assert f"{len(silenced)} were left out of the test set" in reason and "constant" in reason
    assert result.skipped.set_index("name").loc[silenced, "reason"].str.match("in the test set: .*constant").all()


@pytest.mark.slow
def test_a_modules_run_in_one_table_of_many_species(cli):
    clade = cx.simulate_clade(500, 40)
    clade.expression.to_csv("all.csv")
    clade.sample_sheet.query("species in ['A', 'B', 'D']").to_csv("sheet.csv")
    table = "all.csv", "--sample-sheet", "sheet.csv"
    cli("modules", *table, "--select", "species=B", "--min-module-size", 15, "--power", 6, "--out", "m", "--no-report")
    cli("preservation", *table, "--species-column", "species", "--modules", "m", "--permutations", 100, "--out", "out")
    circular = "--species-column", "species", "--species", "A,B", "--modules", "m", "--out", "x"
    assert "Give B first" in cli("preservation", *table, *circular, status=2).stderr
    found = read_tsv("out/preservation.tsv")
    assert found["test"].unique().tolist() == ["A", "D"]
    assert found.groupby("test")["Zsummary"].median().diff()["D"] < 0 < found["Zsummary"].min()
    with open_page(Path("out/report.html")) as page:
        assert page.inner_text("h1") == "Preservation of the modules of B"
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@settings(deadline=None, max_examples=40, derandomize=True)
@given(st.integers(2, 60), st.integers(1, 200), st.integers(0, 1000))
def test_the_leading_eigenvector_is_lapacks(side, rank, seed):
    rng = np.random.default_rng(seed)
    matrix = (half := rng.normal(size=(side, rank))) @ half.T
    value, vector = leading_eigenpair(matrix, rng.normal(size=side))
    values, vectors = np.linalg.eigh(matrix)
    assert (value, abs(vector @ vectors[:, -1])) == pytest.approx((values[-1], 1), rel=1e-8)
