"""The screened background against the full product."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import coexpr_dask as cx
from coexpr_dask.conservation import screening
from coexpr_dask.conservation.screen_kernels import count_or_doubt, leaders


@pytest.fixture(scope="module")
def genomes(tmp_path_factory):
    """Just large enough to be screened, with forty copies of one gene."""
    planted = cx.simulate_species(5200, 20, one_to_one=0.32, seed=4)
    first, second = planted.expression
    second.iloc[::130] = second.iloc[0].to_numpy()
    result = cx.compare(first, second, planted.orthologs, out=tmp_path_factory.mktemp("screened"), report=False)
    networks = list(result.similarities.values())
    return planted, result, networks, cx.calculate_ccs(*networks, planted.orthologs, exact_background=True)


def assert_close(ours, full):
    off = (ours["pvalue"] - full["pvalue"]).abs()
    assert (off[full["pvalue"] < 0.05] == 0).mean() >= 0.99
    assert off.quantile(0.99) < 0.005
    assert off.max() < 0.015
    for name in ("best_match_sp1", "best_match_sp2"):
        assert (ours[name] != full[name]).mean() <= 0.001
        np.testing.assert_allclose(ours[f"{name}_CCS"], full[f"{name}_CCS"], atol=2e-6)


def test_small_p_and_best_matches_are_those_of_the_full_product(genomes):
    _, result, _, full = genomes
    (method,) = result.run["background"]
    assert (method["rank"], full.attrs["background"]["rank"]) == (256, full["n_ref"][0])
    assert 0 < method["p_error"] <= 0.004
    assert_close(result.conservation, full)


@pytest.mark.slow
def test_gene_order_blocks_batches_and_a_cluster_change_nothing(genomes, client, monkeypatch):
    planted, result, networks, _ = genomes
    monkeypatch.setattr(screening, "_RECHECKS_A_GENE", 1)
    shuffled = [cx.calculate_similarity(table.iloc[::-1], block_size=700) for table in planted.expression]
    runs = [cx.calculate_ccs(*shuffled, planted.orthologs, n_cores=1)]
    with client.as_current():
        runs.append(cx.calculate_ccs(*networks, planted.orthologs))
    for table in runs:
        assert table.attrs["background"]["rank"] == 256
        np.testing.assert_allclose(table["pvalue"], result.conservation["pvalue"], atol=2 / 5200)
        assert (table["best_match_sp2"] != result.conservation["best_match_sp2"]).mean() <= 0.001


@pytest.mark.slow
def test_noise_in_many_samples_gets_the_full_product():
    ids = pd.Index(np.arange(5200).astype(str))
    noise = np.random.default_rng(0).normal(8, 1, (2, 5200, 500))
    tables = [pd.DataFrame(values, name + ids).add_prefix("s") for values, name in zip(noise, "ab", strict=True)]
    result = cx.compare(*tables, pd.DataFrame({"gene_sp1": "a" + ids, "gene_sp2": "b" + ids})[:1600])
    assert result.run["background"][0]["rank"] == 1600


@given(seed=st.integers(0, 999), n=st.integers(5, 300), width=st.sampled_from([0.0, 0.05, 3.0]))
def test_the_kernels_count_and_pick_as_numpy_does(seed, n, width):
    rng = np.random.default_rng(seed)
    line, sizes = rng.normal(size=n).round(1).astype(np.float32), rng.random(n, np.float32)
    priority, doubted = rng.permutation(n).astype(np.int32), np.empty(n, np.int32)
    assert leaders(line[None], priority, 5)[0].tolist() == np.lexsort((priority, -line))[:5].tolist()
    below, above, count = count_or_doubt(line, sizes, width, 0.5, 2, n, doubted)
    rival, near = np.arange(n) != 2, np.abs(line - 0.5) <= width * sizes + 2e-5
    assert doubted[:count].tolist() == np.flatnonzero(rival & near).tolist()
    assert (below, above) == ((rival & ~near & (line < 0.5)).sum(), (rival & ~near & (line > 0.5)).sum())
