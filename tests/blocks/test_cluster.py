"""The same job on dask.distributed, and the faults that clusters have. Every server listens on loopback."""

import re
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Security
from support import LOOPBACK, assert_same_scores, read_tsv, run_until, slow_but, snapshot, wait_until
from tqdm import tqdm

import coexpr_dask as cx
from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.graph import Graph, Stage
from coexpr_dask.blocks.matrix import TiledMatrix
from coexpr_dask.similarity.method import SimilarityMethod
from coexpr_dask.similarity.tasks import JoinScores, ScoreRows

FLAGS = "--block-size", 20, "--no-report"


class Workers:
    """A scheduler in this process, and workers in their own with no nanny to bring them back."""

    def __init__(self, cluster):
        self.cluster, self.address, self.processes = cluster, cluster.scheduler_address, []

    def start(self, count=1, wrapper=()):
        expected = len(self.cluster.scheduler.workers) + count
        command = [*wrapper, sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--no-nanny"]
        command += ["--nthreads=1", "--memory-limit=1GB", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        self.processes += [subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd="/") for _ in range(count)]
        wait_until(lambda: len(self.cluster.scheduler.workers) == expected)

    def kill(self, count=None):
        for process in self.processes[:count]:
            process.kill()
            process.wait()
        del self.processes[:count]


@pytest.fixture
def workers():
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        group = Workers(cluster)
        yield group
        group.kill()


@pytest.fixture
def command(small_files, workers):
    return "compare", *small_files, *FLAGS, "--out", "out", "--scheduler", workers.address


@pytest.fixture
def after_blocks(monkeypatch):
    """Do something once, when the client has had the results of five row blocks."""

    def arrange(action):
        update, calls = tqdm.update, []

        def counting(bar, n=1):
            update(bar, n)
            calls.extend([bar] * n)
            if n and len(calls) == 5:
                action()

        monkeypatch.setattr(tqdm, "update", counting)

    return arrange


def assert_right(small):
    assert_same_scores(read_tsv("out/conservation.tsv"), cx.compare(*small.expression, small.orthologs).conservation)


def assert_resumes(cli, command, small):
    """Nothing reads as finished, and the same command then starts from the blocks that were done."""
    assert "unfinished" in cli("info", "out/sp1.zarr", status=2).stderr
    assert not Path("out/conservation.tsv").exists()
    done = len(list(Path("out").glob("sp?.zarr/work/rows/*.npz")))
    assert 4 <= done < 30
    log = cli(*command).stderr
    found = round(30 * int(re.search(r"rank rows +(\d+)%", log)[1]) / 100)
    assert done <= found < 30  # workers may since have finished the blocks that they held
    assert_right(small)


@pytest.mark.slow
def test_two_worker_processes_give_the_threaded_result(workers, planted, planted_run):
    workers.start(2)
    with Client(workers.address) as client:
        engine = Engine()
        assert (engine.plan.threads, engine.plan.largest_task) == (2, 300_000_000)
        result = cx.compare(*planted.expression, planted.orthologs, out="relative")
        network = result.similarities["sp1"]
        edges, top = network.edges(top=3), float(network.to_xarray().max())
        assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 10
    assert_same_scores(result.conservation, planted_run.conservation)
    assert edges.equals(network.edges(top=3))
    assert top == 1
    stages = {"rank_rows_sp1", "join_mirrors_sp2", "ccs", "genome_background", "edges"}
    assert stages <= set(workers.cluster.scheduler.task_prefixes)


def test_no_tile_passes_through_the_client(workers, small, monkeypatch):
    workers.start()
    for method in ("read_tile", "write_tile"):
        original = getattr(TiledMatrix, method)

        def guarded(matrix, *arguments, original=original):
            assert matrix.path.name in ("expression", "vectors")
            return original(matrix, *arguments)

        monkeypatch.setattr(TiledMatrix, method, guarded)
    with Client(workers.address):
        networks = [cx.calculate_pcc_mr(table, cache_dir="cache", overwrite=True) for table in small.expression * 2]
        assert len(cx.calculate_ccs(*networks[2:], small.orthologs)) == len(small.orthologs)


@pytest.mark.slow
def test_one_worker_killed(workers, command, cli, after_blocks, small):
    workers.start(2)
    after_blocks(lambda: workers.kill(1))
    cli(*command)
    assert len(workers.processes) == 1
    assert_right(small)


@pytest.mark.slow
def test_all_workers_killed(workers, command, cli, after_blocks, small):
    workers.start(2)
    after_blocks(workers.kill)
    assert "no workers for 1 s" in cli(*command, "--worker-timeout", 1, status=2).stderr
    workers.start()
    assert_resumes(cli, command, small)


@pytest.mark.slow
def test_workers_that_come_back_in_time(workers, command, cli, after_blocks, small):
    workers.start()
    after_blocks(lambda: (workers.kill(), wait_until(lambda: not workers.cluster.scheduler.workers), workers.start()))
    cli(*command)
    assert_right(small)


def test_no_workers_at_all(command, cli):
    error = cli(*command, "--worker-timeout", 1, status=2).stderr
    assert "Waiting for workers" in error
    assert "--worker-timeout" in error
    assert not Path("out").exists()


@pytest.mark.slow
def test_the_scheduler_lost(workers, command, cli, after_blocks, small):
    workers.start()
    after_blocks(lambda: (workers.kill(), workers.cluster.close()))
    assert "scheduler was lost" in cli(*command, status=2).stderr
    assert_resumes(cli, command[:-2], small)


@pytest.mark.parametrize("on_cluster", slow_but([True, False], False))
@pytest.mark.parametrize(("sent", "status"), [(9, -9), (signal.SIGINT, 130)])  # Windows has no name for 9
@pytest.mark.posix
@pytest.mark.slow
def test_the_client_killed_or_interrupted(workers, command, cli, small, sent, status, on_cluster):
    command = command if on_cluster else command[:-2]
    workers.start(on_cluster)
    prelude = "import sys, tqdm; tqdm.tqdm.update = lambda bar, n: n and sys.audit('os.remove', '.', 'row done')"
    ended = run_until(sent, "row done", 5, *command, prelude=prelude)
    assert ended.returncode == status, ended.stderr
    assert "Traceback" not in ended.stderr
    assert_resumes(cli, command, small)


@pytest.mark.posix
def test_a_task_that_kills_every_worker_is_blamed_on_memory(workers):
    workers.cluster.scheduler.allowed_failures = 0
    workers.start()
    with Client(workers.address), pytest.raises(cx.ResourceError, match="lack of memory"):
        Engine().run("crash", signal.raise_signal, [signal.SIGKILL], task_bytes=0)


@pytest.mark.slow
def test_a_full_disk(workers, command, cli, small):
    def fill_disk_after(tiles):
        import itertools

        from coexpr_dask.blocks import matrix

        count, writing = itertools.count(), matrix.writing
        matrix.writing = lambda path: writing(path) if next(count) < tiles else Path("/dev/full").open("wb")  # noqa: SIM115

    if not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    workers.start()
    with Client(workers.address, set_as_default=False) as client:
        client.run(fill_disk_after, 15 * 7)
    assert "No space left on device" in cli(*command, status=2).stderr
    workers.kill()
    wait_until(lambda: not workers.cluster.scheduler.workers)
    workers.start()
    assert_resumes(cli, command, small)


@pytest.mark.slow
def test_a_worker_that_cannot_see_the_store(workers, command, cli, small, tmp_path):
    hide = ["unshare", "--mount", "--map-root-user", "sh", "-c", f'mount -t tmpfs none {tmp_path} && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*hide, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    workers.start(wrapper=hide)
    assert "this worker cannot see" in cli(*command, status=2).stderr
    assert "unfinished" in cli("info", "out/sp1.zarr", status=2).stderr
    workers.kill()
    wait_until(lambda: not workers.cluster.scheduler.workers)
    workers.start()
    cli(*command)
    assert_right(small)


def test_two_processes_building_one_store(small_files, small):
    command = [sys.executable, "-m", "coexpr_dask", "similarity", "sp1.tsv", "--out", "s.zarr", "--block-size", "10"]
    runs = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    logs = [run.communicate(timeout=120)[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], logs
    assert sorted("rank rows" in log for log in logs) == [False, True]
    expected = cx.calculate_pcc_mr(small.expression[0], block_size=10).to_pandas()
    assert cx.open_similarity("s.zarr").to_pandas().equals(expected)


def test_a_task_that_runs_twice_does_no_harm(small, monkeypatch):
    expected = cx.calculate_pcc_mr(small.expression[0], block_size=100).to_pandas()
    for kind in (ScoreRows, JoinScores):
        monkeypatch.setattr(
            kind, "__call__", lambda *arguments, call=kind.__call__: (call(*arguments), call(*arguments))[0]
        )
    assert cx.calculate_pcc_mr(small.expression[0], block_size=100).to_pandas().equals(expected)


@pytest.mark.slow
def test_a_scheduler_file_with_tls(small_files, cli, small):
    security = Security.temporary()
    for name in ("ca_file", "client_cert", "client_key"):
        Path(f"{name}.pem").write_text(getattr(security, f"tls_{name}"))
    tls = "--tls-ca-file", "ca_file.pem", "--tls-cert", "client_cert.pem", "--tls-key", "client_key.pem"
    options = {"security": security, "protocol": "tls", "scheduler_kwargs": {"scheduler_file": "scheduler.json"}}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options, **LOOPBACK):
        command = "compare", *small_files, "--out", "out", "--scheduler", "scheduler.json"
        assert "Cannot reach the scheduler" in cli(*command, status=2).stderr
        cli(*command, *tls)
    assert_right(small)
    assert "PRIVATE" not in str(snapshot("out"))


@pytest.mark.parametrize("flags", [[], ["--dashboard"]])
def test_no_port_is_opened_beyond_loopback(cli, after_blocks, flags):
    def listening():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {link.laddr for one in family for link in one.net_connections() if link.status == "LISTEN"}

    before, during = listening(), set()
    after_blocks(lambda: during.update(listening() - before))
    log = cli("demo", "--genes", 300, *FLAGS, *flags).stderr
    assert {address.ip for address in during} == ({"127.0.0.1"} if flags else set())
    if flags:
        assert int(re.search(r"Dashboard: http://127\.0\.0\.1:(\d+)", log)[1]) in {address.port for address in during}


@pytest.mark.slow
def test_the_largest_graph_of_100000_genes_draws_no_warning(workers):
    from coexpr_dask.blocks.cluster import Cluster

    matrix = TiledMatrix(Path("unused"), (100_000, 100_000), (512, 512), np.dtype("uint16"), "")
    method = SimilarityMethod("pcc_mr", "pearson", 10)
    task = JoinScores(method.normalisation(method.measure(200, False), 100_000), matrix, matrix, False)
    tiles = [(row, column) for row, column in matrix.tiles() if row <= column]
    rows = Stage("rows", int, range(matrix.grid[0]), 0)
    joins = Stage("join", task, tiles, 0, after=lambda tile: [(rows, block) for block in set(tile)])
    with (
        Client(workers.address) as client,
        warnings.catch_warnings(),
        pytest.raises(cx.ResourceError, match="no workers"),
    ):
        warnings.simplefilter("error", UserWarning)
        Cluster(client, worker_timeout=0).run("join", Graph([rows, joins]).tasks, print)
