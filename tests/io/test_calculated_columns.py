"""What programs calculate from the samples is never taken for one, and a lone tissue always is."""

import itertools
import string

import numpy as np
import pandas as pd
import pytest
from support import public, read_tsv

import coexpr_dask as cx


def study(rng):
    """Return a study on four scales, and columns that were calculated from it."""
    n, groups = 400, np.repeat(np.arange(rng.integers(2, 5)), rng.integers(2, 6))
    effects = rng.normal(0, rng.uniform(0.3, 1), (n, 4)) * (rng.random((n, 1)) < rng.choice([0.15, 1]))
    depths, lengths = rng.lognormal(0, 0.25, len(groups)), rng.lognormal(0.5, 0.7, (n, 1))
    levels = rng.normal(5, 1.7, (n, 1)) + effects[:, groups] + rng.normal(0, rng.uniform(0.1, 0.4), (n, len(groups)))
    counts = rng.poisson(np.exp(levels) * depths * lengths)
    linear = counts / depths
    logs = np.log2(linear + 1)
    centre, means = logs.mean(axis=1, keepdims=True), pd.DataFrame(linear.T).groupby(groups).mean().T.to_numpy()
    scales = {"counts": counts, "fpkm": linear / lengths / 20, "logs": logs, "logcpm": np.log2((linear + 0.5) / 20)}
    return scales, {
        "log of the mean": np.log2(linear.mean(axis=1) + 2),
        "mean count": linear.mean(axis=1),
        "group means": means,
        "logs of group means": np.log2(means + 1),
        "fold change": (means[:, 1] + 0.5) / (means[:, 0] + 0.5),
        "variation": 100 * linear.std(axis=1) / (linear.mean(axis=1) + 1e-9),
        "samples detected": (counts > 5).sum(axis=1),
        "mean FPKM": (linear / lengths / 20).mean(axis=1),
        "length in kb": lengths,
        "F": 3 * np.log2(means + 1).var(axis=1) / (0.02 + 2 ** -centre[:, 0]),
        "-log p": rng.exponential(0.43, n) + np.abs(np.diff(np.log2(means[:, :2] + 1))[:, 0]) * np.sqrt(centre[:, 0]),
        "z-scores": (logs - centre) / (logs.std(axis=1, keepdims=True) + 1e-9),
        "shrunken logs": centre + (logs - centre) * 2**centre / (2**centre + 30),
    }


def named(values, rng):
    table = pd.DataFrame(values).round(3).rename(index="G{}".format)
    return table.rename(columns=lambda _: "".join(rng.choice(list(string.ascii_lowercase), 7)))


@pytest.mark.parametrize("scale", ["counts", "fpkm", "logs", "logcpm"])
def test_a_calculated_column_gives_the_clean_table_or_a_refusal(scale):
    for seed in range(6):
        scales, calculated = study(rng := np.random.default_rng(seed))
        clean = named(scales[scale], rng)
        assert cx.read_expression(clean).shape == clean.shape
        for kind, columns in calculated.items():
            try:
                found = cx.read_expression(pd.concat([clean, named(columns, rng)][:: (-1) ** seed], axis=1))
            except cx.InputError as error:
                assert "--drop-samples" in str(error)
            else:
                assert found.columns.equals(clean.columns), (seed, kind)


@pytest.mark.parametrize("names", [("value_1", "value_2"), ("treated", "control")])
@pytest.mark.parametrize("results", [("log2FoldChange", "pvalue"), ("change", "chance")])
def test_columns_among_the_results_are_refused_even_if_their_values_are_those_of_samples(names, results):
    rng = np.random.default_rng(0)
    logs = pd.DataFrame(rng.normal(8, 2, (300, 1)) + rng.normal(0, 0.3, (300, 8))).rename(index="G{}".format)
    logs.columns = [*names, *map("leaf_{}".format, range(6))]
    assert cx.read_expression(logs).shape == logs.shape
    tests = pd.DataFrame(dict(zip(results, [rng.normal(0, 1, 300), rng.random(300)], strict=True)), logs.index)
    assert cx.read_expression(pd.concat([tests, logs.iloc[:, 2:]], axis=1)).columns.equals(logs.columns[2:])
    with pytest.raises(cx.InputError, match=f"--drop-samples '{','.join(names)}'"):
        cx.read_expression(pd.concat([logs.iloc[:, :2], tests, logs.iloc[:, 2:]], axis=1))


@pytest.mark.parametrize(("level", "name", "reason"), [(1, "s8", "0 just where"), (6, "leaf", "name and values")])
def test_a_mean_in_other_units_is_refused(level, name, reason):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(level, 2, (800, 1)) + rng.normal(0, 0.15, (800, 8))))
    cpm = pd.DataFrame(counts * rng.uniform(0.9, 1.1, 8)).rename(index="G{}".format, columns="s{}".format)
    assert cx.read_expression(cpm).shape == cpm.shape
    with pytest.raises(cx.InputError, match=f"{name} .*{reason}"):
        cx.read_expression(cpm.assign(**{name: cpm.iloc[:, :4].mean(axis=1) / rng.lognormal(0, 0.8, 800)}))


def test_technical_replicates_and_corrected_batches_are_samples():
    logs = named(study(rng := np.random.default_rng(1))[0]["logs"], rng)
    again = (logs + rng.normal(0, 0.03, logs.shape)).add_suffix("_again")
    batches = [part.sub(part.mean(axis=1) - logs.mean(axis=1), axis=0) for part in (logs.iloc[:, :2], logs.iloc[:, 2:])]
    for parts in ([logs, again], [logs, again.iloc[:, :1]], batches):
        assert cx.read_expression(table := pd.concat(parts, axis=1)).shape == table.shape


def test_one_sample_of_another_tissue_is_a_sample():
    counts = read_tsv(public("conservation") / "amniotes/counts.tsv.gz", index_col=0).select_dtypes("number")
    brains = counts.filter(like="Human_Brain_Male")
    for tissue, logs in itertools.product(["Testis_Male1", "Heart_Female", "Kidney_Female"], [False, True]):
        table = brains.assign(**{tissue.split("_")[0]: counts[f"Human_{tissue}"]})
        assert cx.read_expression(np.log2(table + 1) if logs else table).shape == table.shape


@pytest.mark.parametrize("at_top", [False, True])
@pytest.mark.parametrize("ids", ["G{}".format, lambda number: "".join(chr(65 + int(n)) for n in f"{number:04d}")])
def test_rows_that_sum_up_genes_or_describe_samples_are_dropped(ids, at_top, caplog):
    logs = named(study(rng := np.random.default_rng(0))[0]["logs"], rng).reset_index(drop=True).rename(index=ids)
    codes = np.arange(logs.shape[1]) % 2 + 1
    for rows in (
        {"Mittelwert": logs.mean().round(2)},
        {"Average": logs.mean(), "SD": logs.std()},
        {"batch": codes},
        {"m": logs.mean(), "s": logs.sum(), "Max": logs.max()},
    ):
        added = pd.DataFrame(rows, logs.columns).T
        assert cx.read_expression(pd.concat([added, logs] if at_top else [logs, added])).index.equals(logs.index)
        assert next(iter(rows)) in caplog.records[-1].message
    logs.iloc[at_top - 1] = logs.iloc[at_top - 1].round()
    for gene in ("MAX", "GFP", "N", "rin"):
        assert len(cx.read_expression(logs.rename(index={logs.index[at_top - 1]: gene}))) == len(logs)


def test_a_sample_in_the_last_row_may_be_named_like_a_trait():
    table = cx.simulate_modules(100, 12)[0].rename(columns={"s011": "Treatment"})
    assert cx.read_expression(table.T, transpose=True).shape == table.shape


@pytest.mark.parametrize("n_tissues", [4, 12])
def test_tissues_in_two_batches_are_samples(n_tissues):
    rng = np.random.default_rng(0)
    tissues = rng.normal(8, 2, (500, 1)) + rng.normal(0, 1.2, (500, n_tissues))
    batches = np.hstack([tissues, tissues + rng.normal(0, 0.5, (500, 1))])
    assert cx.read_expression(named(batches + rng.normal(0, 0.15, batches.shape), rng)).shape == batches.shape


@pytest.mark.parametrize(("scale", "code"), [("counts", 999), ("fpkm", 9999), ("logs", 99), ("logs", -9)])
@pytest.mark.parametrize("share", [0.01, 0.15])
def test_a_number_that_stands_for_a_gap_is_refused(scale, code, share):
    table = named(study(rng := np.random.default_rng(0))[0][scale], rng)
    cx.prepare_expression(table)
    with pytest.raises(cx.InputError, match=f"exactly {code} .*leave such cells empty"):
        cx.prepare_expression(table.mask(rng.random(table.shape) < share, code), samples="*")


def test_one_refusal_names_every_statistic_and_its_advice_works_in_python():
    scales, calculated = study(rng := np.random.default_rng(3))
    logs, t = named(scales["logcpm"], rng), rng.normal(0, 3, 400)
    table = logs.assign(t=t, B=np.abs(t) ** 1.5 - 5, level=calculated["log of the mean"])
    with pytest.raises(cx.InputError, match="may not be expression") as refusal:
        cx.read_expression(table)
    advice = str(refusal.value).split("'")[1]
    assert cx.read_expression(table, drop_samples=advice).columns.equals(logs.columns)


@pytest.mark.parametrize(("n_genes", "units"), [(12, 0), (300, 0), (300, 0.9)])
@pytest.mark.parametrize("replicates", ["123", "abc"])
@pytest.mark.parametrize("names", [("value_1", "value_2"), ("day0_FPKM", "day7_FPKM")])
def test_estimates_between_the_samples_and_the_results_are_refused(names, replicates, n_genes, units):
    rng = np.random.default_rng(0)
    logs = pd.DataFrame(rng.normal(8, 2, (n_genes, 1)) + rng.normal(0, 0.3, (n_genes, 6))).rename(index="G{}".format)
    logs.columns = [f"{group}_{one}" for group in ("WT", "KO") for one in replicates]
    means = logs.to_numpy().reshape(-1, 2, 3).mean(axis=2) + rng.normal(0, units, (n_genes, 1))
    estimates = dict(zip(names, (means + rng.normal(0, 0.1, means.shape)).T, strict=True))
    table = logs.assign(**estimates, logFC=rng.normal(0, 1, n_genes), PValue=rng.random(n_genes))
    for step in (1, -1):
        with pytest.raises(cx.InputError, match="may not be expression") as refusal:
            cx.read_expression(table.iloc[:, ::step])
        assert set(str(refusal.value).split("'")[1].split(",")) == set(names)
    assert cx.read_expression(table, drop_samples=names).columns.equals(logs.columns)


@pytest.mark.parametrize("scale", [np.asarray, np.log1p, lambda counts: counts / 1.07])
def test_a_group_of_two_beside_the_results_is_kept(scale):
    rng = np.random.default_rng(0)
    levels = rng.normal(5, 1.7, (500, 1)) + rng.normal(0, 0.3, (500, 1)) * (np.arange(6) < 2)
    table = pd.DataFrame(scale(rng.poisson(np.exp(levels + rng.normal(0, 0.2, (500, 6)))))).rename(index="G{}".format)
    table.columns = ["ctrl_1", "ctrl_2", *map("trt_{}".format, range(4))]
    results = pd.DataFrame({"logFC": rng.normal(0, 1, 500), "FDR": rng.random(500)}, table.index)
    assert cx.read_expression(results.join(table)).columns.equals(table.columns)


@pytest.mark.parametrize("sizes", [(60, 20), (200, 30), (1000, 24)])
def test_a_sample_in_which_one_signature_dominates_is_no_statistic(sizes):
    for seed in range(10):
        table = cx.simulate_signatures(*sizes, seed=seed)[2]
        assert cx.read_expression(table).shape == table.shape
