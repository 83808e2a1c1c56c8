"""Masked NMF and backward selection: against the original's values, on planted truth, and on awkward inputs."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from oracles import r_uniforms
from support import DATA, public, read_tsv, run_until, slow_but

import coexpr_dask as cx
from coexpr_dask.signatures import selection

R_START = 0.01 * r_uniforms(777, 1000)
SIX_FILES = (
    "optimization.result.tsv optimization.MAPE.png optimized.gene.list W.matrix.tsv W.matrix.r1.tsv H.matrix.tsv"
)


class Reference:
    def __init__(self, name):
        self.name = name
        self.folder = public("signatures") if name == "public" else DATA / "signatures"
        self.files = [self.folder / name for name in ("target.gene.list", "related.gene.list", "expression.tsv.gz")]
        self.targets, related = (path.read_text().split() for path in self.files[:2])
        expression = self("expression")
        self.table = expression[expression.index.isin(related)].sort_index().astype(float)

    def __call__(self, table):
        return read_tsv(self.folder / f"{table}.tsv.gz", index_col=0)

    def masked(self, fold):
        table = self.table.copy()
        table.loc[self.targets, self("folds")["fold"] == fold] = np.nan
        return table

    def select(self, **settings):
        return cx.find_signatures(*self.files, folds=self.folder / "folds.tsv.gz", original=True, **settings)


@pytest.fixture(params=["simulated", "public"])
def reference(request):
    return Reference(request.param)


@pytest.fixture
def planted_genes():
    return cx.simulate_signatures(32, 30, seed=1)


@pytest.fixture
def files(planted_genes):
    targets, related, table = planted_genes
    Path("targets.txt").write_text("\n".join(targets))
    Path("related.txt").write_text("\n".join(related))
    table.to_csv("expr.tsv", sep="\t")
    return "targets.txt", "related.txt", "expr.tsv"


def test_one_iteration(reference):
    fit = cx.masked_nmf(reference.masked(1), start=R_START, max_iterations=1)
    assert_allclose(fit.W, reference("fold1_iter1_W"), rtol=1e-9)
    assert_allclose(fit.H, reference("fold1_iter1_H"), rtol=1e-9)


def test_converged_fits(reference):
    for fold, expected in reference("full_set_folds").iterrows():
        fit = cx.masked_nmf(reference.masked(fold), start=R_START)
        assert (fit.iterations, fit.loss) == (expected["iterations"], pytest.approx(expected["loss"], rel=1e-8))
    fit = cx.masked_nmf(reference.table, start=R_START)
    assert_allclose(fit.W @ fit.H, reference("unmasked_W") @ reference("unmasked_H"), rtol=1e-6)


@pytest.mark.parametrize("reference", slow_but(["simulated", "public"], "simulated"), indirect=True)
def test_cold_selection_takes_the_originals_path(reference):
    steps = reference.select(cold=True, start=R_START).steps.set_index("step")
    expected, scores = reference("steps"), ["MAPE", *reference.targets]
    assert_allclose(steps.loc[-1, scores].astype(float), reference("full_set_folds")[scores].mean(), rtol=1e-5)
    pd.testing.assert_frame_equal(steps.loc[expected.index], expected, rtol=1e-5, check_dtype=False)
    assert steps["MAPE"].min() == pytest.approx(73.009555 if reference.name == "public" else 17.642534, rel=1e-5)


@pytest.mark.parametrize("seed", [0, 1])
def test_warm_selection_does_as_well(reference, seed):
    assert reference.select(seed=seed).best["MAPE"] <= (73.74 if reference.name == "public" else 17.82)


@settings(max_examples=20)
@given(genes=st.integers(4, 19), samples=st.integers(4, 19), rank=st.sampled_from([1, 3]), seed=st.integers(0, 99))
def test_iterations_follow_the_definition(genes, samples, rank, seed):
    rng = np.random.default_rng(seed)
    values = rng.gamma(2, 50, (genes, samples)) * (rng.random((genes, samples)) > 0.1)
    seen = rng.random(values.shape) > 0.1
    start = rng.uniform(2, 6, (genes + samples, rank))
    w, h = start[:genes].copy(), start[genes:].copy()
    for own, other, table, mask in [(w, h, values, seen), (h, w, values.T, seen.T)] * 2:
        for k in range(rank):
            v = other[:, k] / (own @ other.T + 1e-16)
            a, g = (mask * table * v**2).sum(axis=1), (mask * (table * v - other[:, k])).sum(axis=1)
            own[:, k] = np.maximum(0, (a * own[:, k] + g) / (a + 1e-16))
    fit = cx.masked_nmf(pd.DataFrame(np.where(seen, values, np.nan)), rank, start=start, max_iterations=2)
    assert_allclose(fit.W @ fit.H, w @ h.T, rtol=1e-6, atol=1e-6)


def test_a_fold_never_sees_its_held_out_values(planted_genes):
    targets, related, table = planted_genes
    folds = pd.Series([1] * 5 + [0] * 25, table.columns)
    inflated = table.copy()
    inflated.loc[targets, folds == 1] *= 1000
    errors = cx.find_signatures(targets, related, inflated, folds=folds).steps["MAPE"]
    assert errors.between(99.8, 99.95).all()


def test_unrelated_genes_are_dropped(planted_genes):
    result = cx.find_signatures(*planted_genes)
    assert not [gene for gene in result.chosen if gene.startswith("N")]
    assert result.best["MAPE"] < 12 < result.steps["MAPE"][0]
    assert result.folds.value_counts().tolist() == [3] * 10


@pytest.mark.slow
def test_a_shortlist_does_as_well_as_trying_every_gene_at_every_step(monkeypatch):
    inputs = cx.simulate_signatures(110, 24)
    shortlisted = cx.find_signatures(*inputs, folds=3, original=True)
    monkeypatch.setattr(selection, "_ALWAYS_SCREENED", 110)
    thorough = cx.find_signatures(*inputs, folds=3, original=True)
    assert shortlisted.steps["removed_gene"][1:].tolist() != thorough.steps["removed_gene"][1:].tolist()
    assert shortlisted.steps["n_gene"].tolist() == list(range(110, 19, -1))
    assert shortlisted.best["MAPE"] <= 1.05 * thorough.best["MAPE"]


def test_the_files(files, cli, planted_genes):
    cli("signatures", *files, "--out", "out", "--rank", 3, "--folds", 5, "--stop-size", 22)
    assert all(Path("out", name).stat().st_size for name in [*SIX_FILES.split(), "W.heatmap.png", "H.heatmap.png"])
    steps, listed = read_tsv("out/optimization.result.tsv"), Path("out/optimized.gene.list").read_text().split()
    assert steps["n_gene"].tolist() == list(range(32, 21, -1))
    assert listed == [*planted_genes[0], *steps["gene_list"][steps["MAPE"].idxmin()].split(",")]
    assert Path("out/W.matrix.tsv").read_text().startswith("\tMetaGene_1\tMetaGene_2\tMetaGene_3\n")
    w, shares, h = (read_tsv(f"out/{name}.tsv", index_col=0) for name in ("W.matrix", "W.matrix.r1", "H.matrix"))
    assert w.index.tolist() == sorted(listed)
    assert_allclose(shares.sum(axis=1), 1)
    assert np.median(np.abs(w @ h / planted_genes[2].loc[w.index] - 1)) < 0.1


@pytest.mark.posix
@pytest.mark.slow
def test_a_killed_run_resumes_and_a_cluster_agrees(files, cli, client):
    command = "signatures", *files, "--no-report", "--out"
    assert run_until(signal.SIGKILL, "steps.npz", 6, *command, "out").returncode == -signal.SIGKILL
    assert len(read_tsv("out/optimization.result.tsv")) == 5
    cli(*command, "out")
    cli(*command, "cluster", "--scheduler", client.scheduler.address)
    for name in ("optimization.result.tsv", "W.matrix.tsv"):
        assert Path("out", name).read_text() == Path("cluster", name).read_text()
    cli(*command, "out", "--overwrite")
    assert list(json.loads(Path("out/run.json").read_text())["timings"]) == ["total"]


def test_zeros_in_a_target_are_left_out_of_the_error(planted_genes, caplog):
    targets, related, table = planted_genes
    table.loc[targets[0], table.columns[:12]] = 0
    result = cx.find_signatures(targets, related, table)
    assert np.isfinite(result.steps[["MAPE", *targets]]).all(axis=None)
    assert "12 values of the targets are 0" in caplog.text


def test_few_samples_and_few_genes(planted_genes, caplog):
    targets, related, table = planted_genes
    result = cx.find_signatures(targets, [*related[:12], "absent"], table.iloc[:, :7], "out")
    assert sorted(result.folds) == list(range(1, 8))
    assert (result.steps["step"].tolist(), result.chosen) == ([-1], related[:12])
    assert "absent (not in the matrix)" in caplog.text


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table - 200, {}, "negative"),
        (lambda table: table.drop(index="T001"), {}, r"T001 \(not in the matrix\)"),
        (lambda table: table.mul(table.index != "T001", axis=0), {}, r"T001 \(constant\)"),
        (lambda table: table.head(5), {}, "2 related genes cannot fix 3"),
        (lambda table: table, {"rank": 31}, "too high"),
        (lambda table: table, {"folds": {f"s{n:03d}": n % 3 or "one" for n in range(30)}}, "mixes numbers with one"),
        (lambda table: table, {"folds": 1}, "at least 2"),
        (lambda table: table, {"folds": {"s000": 1}}, "lacks s001"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(change, options, message, planted_genes):
    with pytest.raises(cx.InputError, match=message):
        cx.find_signatures(*planted_genes[:2], change(planted_genes[2]), "out", **options)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "text",
    [
        "T000, T001, T002",
        "\ufeffOur list\r\nGene\r\nT000 \r\nT001\r\n\r\nT002",
        '"","x"\n"1","T000"\n"2","T001"\n"3","T002"',
        None,
    ],
)
def test_gene_lists_as_users_save_them(text, planted_genes):
    targets, related, table = planted_genes
    path = Path("targets.csv" if text else "targets.xlsx")
    path.write_bytes(text.encode()) if text else pd.DataFrame({"Genes": targets}).to_excel(path, index=False)
    assert cx.find_signatures(path, related[:8], table).targets == targets
