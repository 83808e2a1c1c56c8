"""A real S3 server and a real one-node SLURM, both on loopback. Run these with `.ci/servers`."""

import http.client
import http.server
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from support import assert_same_scores, read_tsv, snapshot, wait_until

import coexpr_dask as cx

pytestmark = pytest.mark.servers

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
KEY, SECRET = "test-key-id", "test-secret-that-must-not-leak"
S3_PORT = 8333


@contextmanager
def server(command, log, **keywords):
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **keywords)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def run(*command, status=0):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def coexpr(*arguments, status=0):
    """S3 clients are cached with their settings, so each command gets a process of its own."""
    return run(sys.executable, "-m", "coexpr_dask", *arguments, status=status)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    import s3fs

    folder = tmp_path_factory.mktemp("s3")
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_EC2_METADATA_DISABLED": "true"}
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=200", "-s3", f"-s3.port={S3_PORT}", "-s3.port.iceberg=0"]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (keys | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{S3_PORT}"}).items():
            patch.setenv(name, value)
        with server(command, folder / "log", cwd=folder):

            def ready():
                with suppress(OSError), socket.create_connection(("127.0.0.1", S3_PORT)):
                    return True

            wait_until(ready)
            system = s3fs.S3FileSystem(use_listings_cache=False)
            system.mkdir("bucket")
            yield system


@pytest.fixture
def bucket(s3):
    return f"s3://bucket/{uuid.uuid4().hex}"


@pytest.fixture
def expected(small):
    return cx.compare(*small.expression, small.orthologs).conservation


def test_stores_on_s3_from_a_cluster(s3, bucket, small_files, expected):
    command = "compare", *small_files, "--out", "out", "--cache-dir", bucket, "--block-size", 100, "--dashboard"
    log = coexpr(*command).stderr
    assert_same_scores(read_tsv("out/conservation.tsv"), expected)
    assert "Reusing the results" in coexpr(*command).stderr
    assert coexpr(*command, "--out", "again").stderr.count("Reusing s3://") == 2
    stored = str(s3.cat(s3.find(bucket))) + str(snapshot("out")) + log
    assert SECRET not in stored
    assert KEY not in stored
    assert cx.cache_list(bucket)["finished"].tolist() == [True, True]
    assert cx.cache_clear(bucket) == 2
    coexpr(*command)
    assert not [name for name in s3.find(bucket) if "scratch" in name or "draft" in name or "/work/" in name]


def test_inputs_and_results_on_s3(s3, bucket, small_files, expected):
    s3.put_file("sp1.tsv", f"{bucket}/sp1.tsv")
    coexpr("ingest", "sp2.tsv", "--out", f"{bucket}/sp2.zarr")
    command = "compare", f"{bucket}/sp1.tsv", f"{bucket}/sp2.zarr", *small_files[2:], "--out", f"{bucket}/out"
    coexpr(*command, "--method", "pcc")
    coexpr(*command, "--overwrite")
    assert_same_scores(read_tsv(f"{bucket}/out/conservation.tsv"), expected)
    assert "not a coexpr_dask store" in coexpr("similarity", "sp1.tsv", "--out", bucket, status=2).stderr
    error = coexpr("similarity", "sp1.tsv", "--out", "s3://no-such-bucket/s.zarr", status=2).stderr
    assert "Traceback" not in error


@contextmanager
def proxy(monkeypatch, intercept):
    """Stand before the S3 server. ``intercept(method, path)`` may return a status to answer with instead."""

    class Relay(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if status := intercept(self.command, self.path):
                content = b"<Error><Code>InternalError</Code><Message>injected</Message></Error>"
                headers = [("Content-Length", str(len(content)))]
            else:
                upstream = http.client.HTTPConnection("127.0.0.1", S3_PORT)
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                status, content = response.status, response.read()
                headers = [pair for pair in response.getheaders() if pair[0].lower() != "transfer-encoding"]
                headers += [("Content-Length", str(len(content)))] * (not response.getheader("Content-Length"))
                upstream.close()
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = relay
        disable_nagle_algorithm = True

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay, monkeypatch.context() as patch:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.server_port}")
        yield
        relay.shutdown()


def test_a_passing_s3_error(bucket, small_files, expected, monkeypatch):
    requests = []

    def fail_some(method, path):
        requests.append(path)
        return 503 if len(requests) % 29 == 0 else None

    with proxy(monkeypatch, fail_some):
        coexpr("compare", *small_files, "--out", "out", "--cache-dir", bucket, "--block-size", 100)
    assert len(requests) > 300
    assert_same_scores(read_tsv("out/conservation.tsv"), expected)


@pytest.mark.parametrize("fault", ["outage", "client killed"])
def test_a_build_on_s3_resumes(bucket, small_files, small, monkeypatch, fault):
    store, written, healed = f"{bucket}/s.zarr", [], False
    arguments = "similarity", "sp1.tsv", "--out", store, "--block-size", "100", "--threads", "1"

    def break_midway(method, path):
        if method == "PUT" and "/similarity/c/" in path:
            if len(written) == 3 and not healed:
                if fault == "client killed":
                    process.kill()
                return 500
            written.append(path)
        return None

    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with proxy(monkeypatch, break_midway):
        process = subprocess.Popen([sys.executable, "-m", "coexpr_dask", *arguments], stderr=subprocess.PIPE, text=True)
        error = process.communicate(timeout=120)[1]
        assert process.returncode == (2 if fault == "outage" else -signal.SIGKILL), error
        assert "unfinished" in coexpr("info", store, status=2).stderr
        healed = True
        assert not re.search(r"rank rows +0%", coexpr(*arguments).stderr)  # finished rows are not ranked again
    assert len(written) <= 10  # 9 tiles, and at most one half of a pair twice
    assert (
        cx.open_similarity(store)
        .to_pandas()
        .equals(cx.calculate_pcc_mr(small.expression[0], block_size=100).to_pandas())
    )


def test_two_processes_building_one_store_on_s3(bucket, small_files):
    command = [
        sys.executable,
        "-m",
        "coexpr_dask",
        "similarity",
        "sp1.tsv",
        "--cache-dir",
        bucket,
        "--block-size",
        "50",
    ]
    runs = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    logs = [run.communicate(timeout=120)[1] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], logs
    assert sorted("rank rows" in log for log in logs) == [False, True]
    coexpr("info", cx.cache_list(bucket)["path"].item(), "--verify")


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0]
    munge = folder / "munge.socket"
    (folder / "slurm.conf").write_text(
        f"""ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={munge}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
MpiDefault=none
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=debug Nodes=ALL Default=YES State=UP
"""
    )
    run("mungekey", "-c", "-k", folder / "munge.key")
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        stack.enter_context(server(["munged", "-F", "--force", f"--socket={munge}", *files], folder / "munged.log"))
        wait_until(munge.exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(server([daemon, "-D"], folder / f"{daemon}.log"))
        wait_until(lambda: "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout)
        yield


def test_the_one_node_batch_script(slurm, small_files, expected):
    script = DEPLOY / "slurm/one_node.sbatch"
    run("sbatch", "--wait", "--cpus-per-task=2", "--mem=2G", script, "compare", *small_files, "--out", "out")
    assert_same_scores(read_tsv("out/conservation.tsv"), expected)
    assert '"threads": 2' in Path("out/run.json").read_text()


def test_adaptive_workers_through_dask_jobqueue(slurm, small_files, expected):
    sizes = "--cores", 1, "--memory", "1.5GB", "--max-jobs", 2, "--interface", "lo"
    log = run(
        sys.executable, DEPLOY / "slurm/across_nodes.py", *sizes, "--", "compare", *small_files, "--out", "out"
    ).stderr
    assert "tls://127.0.0.1" in log
    assert_same_scores(read_tsv("out/conservation.tsv"), expected)
    assert "Registered to" in "".join(path.read_text() for path in Path().glob("slurm-*.out"))
    wait_until(lambda: not run("squeue", "--noheader").stdout)
