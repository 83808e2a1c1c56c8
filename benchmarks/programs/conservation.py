"""Programs for the benchmarks of the main job and its networks."""

import time
from pathlib import Path

import numpy as np

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def simulate(folder: str, *settings: str) -> None:
    import coexpr_dask as cx
    from coexpr_dask.io.tsv import write_tsv

    given = dict(setting.split("=") for setting in settings)
    simulation = cx.simulate_species(**{name: float(v) if "." in v else int(v) for name, v in given.items()})
    Path(folder).mkdir(parents=True)
    for number, table in enumerate(simulation.expression, 1):
        with Path(folder, f"sp{number}.tsv").open("wb") as file:
            write_tsv(table.reset_index(), file)
    simulation.orthologs.to_csv(Path(folder, "orthologs.tsv"), sep="\t", index=False)


def bare_products(genes: str, samples: str, references: str) -> None:
    """Print the time of both correlation products and the genome product, in full, as tiles of float32."""
    n, side = int(genes), min(int(genes), 5000)
    rng = np.random.default_rng(0)
    out = np.empty((side, side), np.float32)
    total = 0.0
    for depth, count in ((int(samples), 2), (int(references), 1)):
        left, right = rng.random((2, side, depth), np.float32)
        np.matmul(left, right.T, out=out)
        started = time.perf_counter()
        for _ in range(count * (n // side) ** 2):
            np.matmul(left, right.T, out=out)
        total += (time.perf_counter() - started) * (n / side / (n // side)) ** 2
    print(total)


def in_memory(folder: str) -> None:
    """The job up to ORS, as one would write it with NumPy and SciPy."""
    import pandas as pd
    from scipy.stats import rankdata

    pairs = pd.read_csv(Path(folder, "orthologs.tsv"), sep="\t")
    single = ~pairs["gene_sp1"].duplicated(keep=False) & ~pairs["gene_sp2"].duplicated(keep=False)
    profiles = []
    for number in (1, 2):
        table = pd.read_csv(Path(folder, f"sp{number}.tsv"), sep="\t", index_col=0)
        ranks = rankdata(-np.corrcoef(table.to_numpy()), axis=1)
        genes = table.index.get_indexer(pairs[f"gene_sp{number}"])
        references = genes[single]
        rows = 1 - np.log(ranks[references] * ranks.T[references]) / (2 * np.log(len(table)))
        rows[np.arange(len(references)), references] = np.nan
        rows = np.nan_to_num(rows - np.nanmean(rows, axis=0))[:, genes]
        profiles.append(rows / np.linalg.norm(rows, axis=0))
    pairs["CCS"] = (profiles[0] * profiles[1]).sum(axis=0)
    pairs["ORS"] = pairs["CCS"].rank(pct=True)


def workflow(folder: str) -> None:
    """R coexpr's workflow through the Python API, where the layout cannot be planned from the orthologs."""
    import coexpr_dask as cx

    *species, orthologs = (next(Path(folder).glob(f"{name}.tsv*")) for name in ("sp1", "sp2", "orthologs"))
    networks = [cx.calculate_pcc_mr(one) for one in species]
    cx.calculate_ors(cx.calculate_ccs(*networks, orthologs, genome_background=False))


def one_network(table: str, method: str, cor_method: str) -> None:
    """Print the time of the call alone, with its libraries loaded by a call on a few genes."""
    import coexpr_dask as cx

    expression = cx.read_expression(table)
    for part in (expression.iloc[:50], expression):
        started = time.perf_counter()
        network = cx.calculate_similarity(part, method, cor_method, scratch_dir=Path(table).parent)
        seconds = time.perf_counter() - started
        del network
    print(seconds)


def query(store: str, what: str) -> None:
    """Print the time of one query on an open handle, or of one checked read of the whole store."""
    import coexpr_dask as cx
    from coexpr_dask.blocks.engine import Engine

    network = cx.open_similarity(store)
    started = time.perf_counter()
    if what == "neighbors":
        network.neighbors(network.genes[len(network.genes) // 2])
    elif what == "edges":
        network.edges(top=50)
    else:
        network.store.damage(Engine())
    print(time.perf_counter() - started)


def on_workers(folder: str, out: str) -> None:
    """Compare on two single-thread workers of 1 GB; print their peak memory, spills and pauses."""
    import resource

    from distributed import Client, LocalCluster

    import coexpr_dask as cx

    files = [Path(folder, f"{name}.tsv") for name in ("sp1", "sp2", "orthologs")]
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1GB", **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        cx.compare(*files, out=out)
        peak = max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values())
        spills = sum(
            client.run(lambda dask_worker: dask_worker.data.cumulative_metrics.get(("disk-write", "count"), 0)).values()
        )
        events = str(client.get_events()) + str(client.get_worker_logs()) + str(client.get_worker_logs(nanny=True))
    print(f"worker peak {peak * 1024 / 1e9:.2f} GB, {spills} spills, {events.lower().count('paus')} pauses")


def largest_graph() -> None:
    """Print the time from submitting the stage with the most tasks at 100,000 genes until the scheduler has them."""
    import warnings
    from concurrent.futures import ThreadPoolExecutor

    from distributed import Client, LocalCluster

    from coexpr_dask.blocks.cluster import Cluster
    from coexpr_dask.blocks.graph import Graph, Stage
    from coexpr_dask.blocks.matrix import TiledMatrix
    from coexpr_dask.similarity.method import SimilarityMethod
    from coexpr_dask.similarity.tasks import JoinScores

    warnings.simplefilter("error", UserWarning)  # the large-graph warning is one
    matrix = TiledMatrix(Path("unused"), (100_000, 100_000), (512, 512), np.dtype("uint16"), "")
    normalisation = SimilarityMethod("pcc_mr", "pearson", 10).normalisation(
        SimilarityMethod("pcc_mr", "pearson", 10).measure(200, False), 100_000
    )
    tiles = [(row, column) for row, column in matrix.tiles() if row <= column]
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster, Client(cluster) as client, ThreadPoolExecutor(1) as pool:
        started = time.perf_counter()
        rows = Stage("rows", int, range(matrix.grid[0]), 0)
        join = JoinScores(normalisation, matrix, matrix, False)
        joins = Stage("join", join, tiles, 0, after=lambda tile: [(rows, block) for block in set(tile)])
        stage = pool.submit(Cluster(client, 1).run, "join", Graph([rows, joins]).tasks, print)
        while len(cluster.scheduler.tasks) < len(tiles) and not stage.done():
            time.sleep(0.01)
        client.nthreads()  # answered once the scheduler has finished with the graph
        seconds = time.perf_counter() - started
        assert "no workers" in str(stage.exception())
    print(seconds)
