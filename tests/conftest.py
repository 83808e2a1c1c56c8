import gc
import os
import sys

import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from hypothesis import HealthCheck, settings
from support import LOOPBACK

import coexpr_dask as cx
from coexpr_dask.cli import main

# Two test processes share the cores, and idle BLAS threads would spin on them. Child processes inherit this.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OPENBLAS_THREAD_TIMEOUT": "4"}
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # or every full collection searches all that the libraries made as they loaded
    gc.set_threshold(100_000)


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("cannot work on Windows")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COEXPR_DASK_SCRATCH", raising=False)


@pytest.fixture
def cli():
    """Run a command, and require its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def client():
    """Two worker processes. A test runs on them inside `with client.as_current()`."""
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def small():
    return cx.simulate_species(300, 30, seed=1)


@pytest.fixture(scope="session")
def planted():
    return cx.simulate_species(3000, 80, seed=2)


@pytest.fixture(scope="session")
def planted_run(planted, tmp_path_factory):
    out = tmp_path_factory.mktemp("planted")
    return cx.compare(*planted.expression, planted.orthologs, out=out, report=False, n_cores=2)  # one plan anywhere


@pytest.fixture
def small_files(small):
    """Write the small species here, and return the arguments that compare them."""
    for number, table in enumerate(small.expression, 1):
        table.to_csv(f"sp{number}.tsv", sep="\t")
    small.orthologs.to_csv("orthologs.tsv", sep="\t", index=False)
    return "sp1.tsv", "sp2.tsv", "--orthologs", "orthologs.tsv"
