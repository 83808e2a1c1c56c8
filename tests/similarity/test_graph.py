import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import pytest
from dask.core import get_dependencies
from dask.local import get_sync

import coexpr_dask as cx
from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.matrix import TiledMatrix
from coexpr_dask.similarity.tasks import ScoreRows


@pytest.fixture
def table(small):
    return small.expression[0]


def same(network, table, method="pcc_mr"):
    return network.to_pandas().equals(cx.calculate_similarity(table, method, block_size=100).to_pandas())


@pytest.mark.parametrize("method", ["pcc_mr", "pcc", "mi_clr"])
def test_the_graph_does_nothing_until_it_is_computed_and_may_be_computed_twice(table, method):
    lazy = cx.similarity_graph(table, method, store="s.zarr", block_size=100)
    assert dask.is_dask_collection(lazy)
    assert not list(Path("s.zarr/similarity/c").iterdir())
    network, partners, own = dask.compute(lazy, lazy.neighbors(table.index[0], top=3), dask.delayed(sum)([1, 2]))
    assert (len(partners), own) == (3, 3)
    assert same(network, table, method)
    assert lazy.compute().attrs == network.attrs
    assert not Path("s.zarr/work").exists()
    assert len(cx.similarity_graph(table, method, store="s.zarr").dask) == 1


def test_a_join_waits_for_its_two_row_blocks_alone(table):
    graph = dict(cx.similarity_graph(table, block_size=100).dask)
    joins = [get_dependencies(graph, key) for key in graph if key[0].startswith("join_mirrors")]
    assert sorted(sorted(row for _, row in needs) for needs in joins) == [[0], [0, 1], [0, 2], [1], [1, 2], [2]]


def test_the_graph_replaces_a_store_only_once_it_is_computed(table, client):
    cx.calculate_similarity(table, "pcc", store="s.zarr")
    lazy = cx.similarity_graph(table, store="s.zarr", overwrite=True, block_size=100)
    assert cx.open_similarity("s.zarr").attrs["method"] == "pcc"
    assert lazy.compute(scheduler=client).path.name == lazy.compute(scheduler=client).path.name == "s.zarr"
    assert same(cx.open_similarity("s.zarr"), table)


def test_only_the_ranks_that_must_wait_for_their_mirror_are_written(table, monkeypatch):
    write, names = TiledMatrix.write_tile, []
    monkeypatch.setattr(TiledMatrix, "write_tile", lambda one, *rest: (names.append(one.path.name), write(one, *rest)))
    cx.calculate_similarity(table, block_size=50, n_cores=1)
    assert (names.count("scores"), names.count("similarity")) == (15, 36)


def test_both_species_are_in_one_graph(small):
    graphs = []

    def scheduler(graph, keys):
        graphs.append({key[0].rpartition("-")[0] for key in graph})
        return get_sync(graph, keys, callbacks=[])

    with dask.config.set(scheduler=scheduler):
        result = cx.compare(*small.expression, small.orthologs)
    assert {"rank_rows_sp1", "join_mirrors_sp1", "rank_rows_sp2", "join_mirrors_sp2"} in graphs
    assert result.conservation["pvalue"].equals(cx.compare(*small.expression, small.orthologs).conservation["pvalue"])


def test_dasks_configuration_chooses_the_threads(table, monkeypatch):
    score, threads = ScoreRows.__call__, set()
    monkeypatch.setattr(ScoreRows, "__call__", lambda *a: (threads.add(threading.current_thread().name), score(*a))[1])
    with dask.config.set(scheduler="synchronous"):
        network = cx.calculate_similarity(table, block_size=100)
    assert threads == {threading.current_thread().name}
    with ThreadPoolExecutor(1, "theirs") as pool, dask.config.set(scheduler=pool):
        cx.calculate_similarity(table, block_size=100)
    assert "theirs_0" in threads
    assert same(network, table)
    with dask.config.set(num_workers=3):
        assert (Engine().plan.threads, Engine(n_cores=1).plan.threads) == (3, 1)
    with dask.config.set(scheduler="thread"), pytest.raises(cx.ResourceError, match="configuration"):
        Engine()


@pytest.mark.slow
def test_dasks_processes_give_the_same_network(table):
    with dask.config.set(scheduler="processes"):
        network = cx.calculate_similarity(table, block_size=100, n_cores=1)
    assert same(network, table)
